"""The report's page, in real Chromium with no network."""

import pytest
from playwright.sync_api import expect

from foveal.logs.read import read_log
from foveal.measure.batch import Outcome
from foveal.measure.report.build import Options, build_report
from foveal.measure.report.calls import Period
from foveal.measure.report.overview import build_overview
from foveal.render.page import html
from foveal.render.report import report_document
from tests.logs.samples import trace
from tests.support.browser import chromium, spilling, visit
from tests.support.diary import Diary, compacted, lines
from tests.support.logs import write_lines

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>{{7*7}}\x1b[31m"
SHOWN = MARKUP.replace("\x1b", r"\x1b")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page_of(tmp_path):
    def write(recordings, name="log", **options):
        report = build_report(name, recordings, Options(items=True, hindsight=False, **options))
        (tmp_path / "page.html").write_text(html(report_document(report, for_page=True)), encoding="utf-8")
        return tmp_path / "page.html"

    return write


def story():
    """Five calls with a cache break at the fifth, a compaction and two more, then a sub-agent's two."""
    before = Diary(hidden=3_000).say("Fix it.").use("read", lines(700), path=f"{'long/' * 40}big.log").chat(3)
    first, after = compacted(before=before.reply("Back.", pause=900))
    helper = Diary().say("Help.").chat(2).recording("helper", agent="a1")
    return [first, after.chat(2).recording("second", compacted_from="first"), helper]


def overview(tmp_path, recordings):
    def map_logs(job, paths):
        return [Outcome(path, job(recordings)) for path in paths]

    options, paths = Options(items=True, by=("project",)), [tmp_path / MARKUP[2:], tmp_path / "second"]
    report = build_overview(MARKUP, paths, options, map_logs, left_out=[Outcome(tmp_path / "bad", problem=MARKUP)])
    (tmp_path / "overview.html").write_text(html(report_document(report, for_page=True)), encoding="utf-8")
    return tmp_path / "overview.html"


@pytest.mark.parametrize("width", [320, 1440])
@pytest.mark.parametrize(("scheme", "paper"), [("light", "rgb(248, 247, 244)"), ("dark", "rgb(16, 18, 22)")])
def test_light_and_dark_narrow_and_wide(browser, page_of, tmp_path, scheme, paper, width):
    for path in (page_of(story()), overview(tmp_path, story())):
        with visit(browser, path, width, scheme) as page:
            expect(page.locator("body")).to_have_css("background-color", paper)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert spilling(page) == []
            assert page.locator("#bill tbody th").first.bounding_box()["width"] > 100  # Its words are not broken up.
            page.click("#theme")
            expect(page.locator("body")).not_to_have_css("background-color", paper)


def test_a_click_shows_what_a_call_contained(browser, page_of):
    with visit(browser, page_of(story())) as page:
        assert [page.locator(f"#marks .{mark}").count() for mark in ("cut", "break")] == [1, 1]
        chart = page.locator("#chart")
        chart.click(position={"x": chart.bounding_box()["width"] * 5.5 / 7, "y": 20})
        expect(page.locator("#call")).to_have_text("Call 6")
        expect(page.locator("#events")).to_contain_text("compacted")
        expect(page.locator("#items summary")).to_have_count(1)
        page.get_by_text("The cache expired").click()
        page.get_by_role("link", name="call 5").click()
        expect(page.locator("#events")).to_have_text("Cache break: idle for 15 min.")
        page.locator("#items summary").first.click()
        expect(page.locator("#items pre")).to_contain_text("row_42 has the value")
        page.select_option("#kind", "user")
        assert page.locator("#items code").all_inner_texts() == ["Fix it."] + ["Go on."] * 3
        page.select_option("#agent", "a1")
        expect(page.locator("#call")).to_have_text("Call 9")


def test_the_address_names_the_call(browser, page_of):
    with visit(browser, page_of(story())) as page:
        page.locator("#chart").press("Home")
        page.click("#later")
        page.reload()
        expect(page.locator("#call")).to_have_text("Call 2")
        page.evaluate("location.hash = '#call-8'")
        expect(page.locator("#call")).to_have_text("Call 8")
        page.evaluate("location.hash = '#call-800'")
        expect(page.locator("#call")).to_have_text("Call 5")
        expect(page.locator("#largest")).to_be_visible()
        page.click("#earlier")
        expect(page.locator("#largest")).to_be_hidden()


def test_a_periods_calls_keep_their_numbers(browser, page_of):
    recordings = story()
    path = page_of(recordings, period=Period(since=recordings[0].calls[4].time))
    with visit(browser, path) as page:
        page.locator("#chart").press("Home")
        expect(page.locator("#call")).to_have_text("Call 5")
        expect(page.locator("#events")).to_have_text("Cache break: idle for 15 min.")
        expect(page.locator(".lead")).to_contain_text("(UTC")


def test_an_opened_log_has_its_own_findings_and_evidence_leads_to_its_call(browser, tmp_path):
    with visit(browser, overview(tmp_path, story())) as page:
        expect(page.locator("#findings h2")).to_have_text("What to change, across all 2 logs")
        page.locator("#findings").get_by_text("The cache expired").click()
        page.locator("#findings").get_by_role("link", name="second, call 5").click()
        expect(page.locator("#events")).to_have_text("Cache break: idle for 15 min.")
        assert page.url.endswith("#log-2-call-5")
        expect(page.locator(".opened:visible").last).to_contain_text("The cache expired")


def test_a_row_of_the_overview_opens_its_conversation(browser, tmp_path):
    with visit(browser, overview(tmp_path, story()), width=360) as page:
        expect(page.locator("#window")).to_be_hidden()
        page.get_by_role("link", name="Fix it.").last.click()
        expect(page.locator(".opened:visible").first).to_contain_text("second")
        expect(page.locator("#window")).to_be_in_viewport()
        page.click("#earlier")
        page.reload()
        expect(page.locator("#call")).to_have_text("Call 4")
        page.locator("#items summary").first.click()
        expect(page.locator("#items pre")).to_contain_text("row_1 has the value")


def test_a_list_that_holds_more_than_was_sent_says_so_on_every_call(browser, page_of):
    diary = Diary().say("Go.").use("read", lines(900)).chat(1)
    diary.counted -= 8_000
    with visit(browser, page_of([diary.chat(3).recording()])) as page:
        expect(page.locator("#cleared")).to_be_hidden()
        page.locator("#chart").press("End")
        expect(page.locator("#cleared")).to_contain_text("About 8k tokens of this list had been cleared")


def test_by_keyboard_alone(browser, page_of):
    with visit(browser, page_of(story())) as page:
        for _ in range(3):
            page.keyboard.press("Tab")
        expect(page.locator("#chart")).to_be_focused()
        for key, number in (("End", 7), ("ArrowRight", 7), ("Home", 1), ("ArrowRight", 2)):
            page.keyboard.press(key)
            expect(page.locator("#chart")).to_have_attribute("aria-valuenow", str(number))
        for key in ["Tab"] * 5 + ["Enter"]:
            page.keyboard.press(key)
        expect(page.locator("#items pre")).to_be_visible()


def test_markup_and_escapes_stay_text(browser, page_of, tmp_path):
    diary = Diary(model=MARKUP).say(MARKUP).use(MARKUP, MARKUP + lines(700), path=MARKUP).chat(2)
    recordings = [diary.recording(MARKUP, agent=MARKUP, project=MARKUP, client=MARKUP)]
    with visit(browser, page_of(recordings, MARKUP, find=MARKUP)) as page:
        page.locator("#items summary").first.click()
        for place in ("h1", "#search", "#legend", "#items pre", "#facts", "#buckets", "#findings td"):
            expect(page.locator(place).first).to_contain_text(SHOWN)
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    with visit(browser, overview(tmp_path, recordings)) as page:
        expect(page.locator("#unread")).to_contain_text(SHOWN)
        assert page.locator("img").count() == 0


def test_five_thousand_calls(browser, page_of):
    diary = Diary().say("Go.")
    for index in range(5_000):
        diary.use("read", f"result {index}", pause=900 if index % 100 == 99 else 5)
    with visit(browser, page_of([diary.recording()])) as page:
        page.locator("#chart").press("End")
        expect(page.locator("#call")).to_have_text("Call 5,000")
        page.select_option("#order", "newest")
        expect(page.locator("#items code").first).to_be_visible()
        expect(page.locator("#more")).to_have_text("Show more of the 9,999")
        assert page.locator("body *").count() < 2_000  # The page draws paths, not an element for each call.


def test_a_trace_without_text_shows_what_foveal_did(browser, page_of, tmp_path):
    figures = {"tokens": 90, "original_tokens": 300, "budget": 100, "regions": {"system": 30, "history": 60}}
    log = write_lines(tmp_path / "traces", [trace(90, **figures), trace(100, **figures, cut=MARKUP)])
    with visit(browser, page_of(read_log(log)), width=360) as page:
        expect(page.locator("#events")).to_have_text(f"Cut by Foveal: {SHOWN}.")
        expect(page.locator("#curation")).to_contain_text("≈90 of ≈300 tokens, for a budget of 100")
        expect(page.locator("#traced")).to_contain_text(SHOWN)
        expect(page.locator("#listing")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
