"""The live page in real Chromium, used as a person would use it."""

import pytest
from playwright.sync_api import expect

from foveal.context import Context
from tests.connect.harness import file_text
from tests.connect.test_live import live
from tests.support.browser import chromium, watching


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def three_agents(run):
    agents = [run.agent, run.another(), run.another("chat")]
    for agent, task in zip(agents, ("Read the north wing.", "Read the south wing.", "Read the cellar."), strict=True):
        agent.ask(task)
    return agents


def test_the_page_stays_where_it_is_and_an_order_goes_where_it_was_begun(browser):
    with live() as run, watching(browser, run.proxy.link) as page:
        expect(page.locator("#empty")).to_contain_text(f"ANTHROPIC_BASE_URL={run.proxy.url}\n")
        agents, menu, box = three_agents(run), page.get_by_label("Conversation"), page.get_by_label("Text to pin")
        expect(menu.locator("option")).to_contain_text(["north", "south", "cellar"])
        menu.select_option(index=0)
        box.fill("For the north.")
        menu.press("ArrowDown")
        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
        page.keyboard.type("For the south.")
        for agent in reversed(agents):
            agent.step()
        expect(page.locator("#figures")).to_contain_text("2 calls")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#pins li")).to_have_count(1)
        menu.select_option(index=0)
        expect(box).to_have_value("For the north.")
        page.reload()
        expect(page.locator("#rows")).to_contain_text("north wing")
        for agent, is_pinned in zip(agents, (False, True, False), strict=True):
            agent.step()
            assert ("For the south." in run.sent, "For the north." in run.sent) == (is_pinned, False)
        expect(page.locator("#figures")).to_contain_text("3 calls")
        expect(menu.locator("option")).to_contain_text(["north", "south", "cellar"])
        expect(menu.locator("option:checked")).to_contain_text("north")


def test_a_row_keeps_its_place_focus_and_selection_even_through_a_cut(browser):
    with live() as run, watching(browser, run.proxy.link) as page:
        run.work(3)
        row = page.locator("#rows li:has(.kind:text-is('Result'))").first
        row.locator("summary").press("Enter")
        expect(row.locator("pre")).to_have_text(file_text("f0.py"))
        row.locator("pre").select_text()
        row.get_by_role("button").focus()
        place, frame = row.bounding_box(), page.locator("#rows").bounding_box()
        run.work(2)
        expect(page.locator("#rows")).to_contain_text("f3.py")
        assert row.bounding_box() == place
        run.work(25)
        expect(row).to_have_class("gone")
        assert page.locator("#rows").bounding_box() == frame
        expect(row.get_by_role("button")).to_be_focused()
        assert page.evaluate("getSelection().toString()") == file_text("f0.py")


def test_a_cut_can_be_asked_for_and_what_left_can_be_pinned_on_a_narrow_screen(browser):
    with live(Context()) as run, watching(browser, run.proxy.link) as page:
        page.set_viewport_size({"width": 360, "height": 900})
        run.work(12)
        page.get_by_role("button", name="Cut now").click()
        expect(page.locator("#cut-now")).to_be_disabled()
        run.work(1)
        expect(page.locator("#cuts")).to_contain_text("because you asked for it")
        page.locator("#left li", has_text="Result").first.get_by_role("button").click()
        expect(page.locator("#pins li")).to_have_count(1)
        assert file_text("f0.py") not in run.sent
        run.work(1)
        assert file_text("f0.py") in run.sent
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_double_click_drops_one_pin(browser):
    with live() as run, watching(browser, run.proxy.link) as page:
        run.work(1)
        for text in ("One.", "Two.", "Three."):
            run.order(pin=text)
        page.get_by_role("button", name="Drop").first.dblclick(delay=200)
        expect(page.locator("#pins .label")).to_have_text(["Two.", "Three."])
        assert run.pins() == ["Two.", "Three."]


def test_an_erased_conversation_leaves_the_page_and_no_other_takes_its_place(browser):
    with live(Context()) as run, watching(browser, run.proxy.link) as page:
        run.work(2)
        expect(page.locator("#rows")).to_contain_text("f0.py")
        run.work(2, run.another(**{"x-api-key": "another-made-up-key"}))
        run.http.delete(f"{run.proxy.url}/foveal/scope", headers={"x-api-key": run.agent.client.api_key})
        expect(page.get_by_role("status")).to_contain_text("no longer on the page")
        assert "f0.py" not in page.content()


def test_a_chat_with_no_tools_can_be_read_from_its_first_call(browser):
    with live(script=lambda _: "Hello.") as run, watching(browser, run.proxy.link) as page:
        run.agent.ask(text := "A long question. " * 200, tools=[])
        page.locator("#rows summary").click()
        expect(page.locator("#rows pre")).to_have_text(text)


def test_a_wrong_link_is_explained_in_words(browser):
    with live() as run, watching(browser, f"{run.base}?token=old") as page:
        run.work(1)
        expect(page.get_by_role("alert")).to_contain_text("foveal status --link")
        assert "Read them all" not in page.content()
