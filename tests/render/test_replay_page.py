from foveal.cli import main
from foveal.logs.example import example
from foveal.measure.replay import Setup
from foveal.measure.replay.replayer import replay_log
from foveal.measure.replay.values import Comparison
from foveal.render.replay.html import replay_page
from tests.support.browser import chromium, spilling, visit

NAME = "<img src=x onerror=alert(1)>"


def test_the_page_works_offline_on_a_narrow_screen_and_markup_stays_text(tmp_path):
    replays = replay_log([example()], ["window"], Setup(24_000))
    (tmp_path / "page.html").write_text(replay_page(Comparison(NAME, tuple(replays), ("summary",))), encoding="utf-8")
    with chromium() as browser, visit(browser, tmp_path / "page.html", width=380, scheme="dark") as page:
        assert page.inner_text("h1") == NAME
        assert page.locator("#policies tbody th").all_inner_texts() == ["full", "window", "summary"]
        assert page.locator("polyline").count() == 4
        assert page.locator(".quotes", has_text="CHG-48213").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        assert spilling(page) == []


def test_a_cut_can_be_picked_and_budgets_compared(tmp_path):
    assert (
        main(["replay", "--example", "--policy", "foveal", "--sweep", "24k", "--html", str(tmp_path / "p.html")]) == 0
    )
    with chromium() as browser, visit(browser, tmp_path / "p.html", width=380) as page:
        assert page.locator("#advice polyline").count() == 2
        assert page.inner_text(".command").startswith("foveal serve")
        for cut in page.locator(".cut").all()[:2]:
            cut.locator("summary").click()
            assert cut.locator(".left p", has_text="Result").first.is_visible()
            assert cut.locator(".left b").first.inner_text()  # The tool's name.
            assert "Foveal's note" in cut.locator(".came").inner_text()
        assert page.locator(".cut[open]").count() == 1
        assert 0 < page.content().count("stands in for a line") <= page.locator(".cut").count()
        assert (spilling(page), page.evaluate("document.documentElement.scrollWidth")) == ([], 380)
        page.set_viewport_size({"width": 1_000, "height": 900})
        assert page.locator("#policies .scroll").evaluate("table => table.scrollWidth <= table.clientWidth")
