from foveal.cli import main
from foveal.logs.example import example
from foveal.measure.replay import Setup
from foveal.measure.replay.replayer import replay_log
from foveal.measure.replay.values import Comparison
from foveal.render.page import html
from foveal.render.replay import replay_document
from tests.support.browser import chromium, spilling, visit

NAME = "<img src=x onerror=alert(1)>"


def test_the_page_works_offline_on_a_narrow_screen_and_markup_stays_text(tmp_path):
    replays = replay_log([example()], ["window"], Setup(24_000))
    document = replay_document(Comparison(NAME, tuple(replays), ("summary",)))
    (tmp_path / "page.html").write_text(html(document), encoding="utf-8")
    with chromium() as browser, visit(browser, tmp_path / "page.html", width=380, scheme="dark") as page:
        assert page.inner_text("h1") == NAME
        assert page.locator("#policies tbody th").all_inner_texts() == ["full", "window"]
        assert "summary: not run" in page.inner_text("#policies")
        assert page.locator("polyline").count() == 4
        assert page.locator("#starved td", has_text="CHG-48213").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        assert spilling(page) == []


def test_a_cut_can_be_picked_and_budgets_compared(tmp_path):
    assert (
        main(["replay", "--example", "--policy", "foveal", "--sweep", "24k", "--html", str(tmp_path / "p.html")]) == 0
    )
    with chromium() as browser, visit(browser, tmp_path / "p.html", width=380) as page:
        assert page.locator("#choices polyline").count() == 2
        assert page.inner_text("#advice .code").startswith("foveal serve")
        for cut in page.locator(".fold").all()[:2]:
            cut.locator("summary").click()
            assert cut.locator("td", has_text="Result").first.is_visible()
            assert cut.locator("td .strong").first.inner_text()  # The tool's name.
            assert "Foveal's note" in cut.locator(".columns > div").last.inner_text()
        assert page.locator(".fold[open]").count() == 1
        assert 0 < page.content().count("stands in for a line") <= page.locator(".fold").count()
        assert (spilling(page), page.evaluate("document.documentElement.scrollWidth")) == ([], 380)
        page.set_viewport_size({"width": 1_000, "height": 900})
        assert page.locator("#policies .table").evaluate("table => table.scrollWidth <= table.clientWidth")
