"""A result that is too large is shortened, and can be had whole again."""

import pytest

from foveal import Context, InputError
from tests.context.checked import BUDGET, cut, sent
from tests.support.conversations import APIS, HANDLE, Talk, accepted, bulk, text_of

every_api = pytest.mark.parametrize("api", APIS)


def tool_names(body):
    return [tool.get("function", tool)["name"] for tool in body["tools"]]


@every_api
def test_a_result_larger_than_the_budget_is_shortened_before_its_first_send_and_can_be_paged(api):
    output, context = bulk(2_000), Context(6_000)
    talk = Talk(api).use("run", {"command": "dump"}, output)
    prepared = context.curate(talk.body)
    assert prepared.account.tokens <= 6_000
    assert not prepared.account.cut
    (handle,) = set(HANDLE.findall(text_of(prepared.body)))
    pages = []
    while not pages or "ask for page" in pages[-1]:
        pages.append(context.answer(talk.body, talk.call("recall", {"handle": handle, "page": len(pages) + 1})))
    assert "".join(page.partition("\n[… ")[0] for page in pages) == output


@every_api
@pytest.mark.parametrize("newest", [True, False])
def test_both_ends_of_a_few_huge_lines_survive(api, newest):
    output = f"BEGIN {'compiling ' * 9_000}\n{'linking ' * 9_000} fatal: undefined symbol zlib_open"
    talk = Talk(api).use("run", {"command": "make"}, output).work(0 if newest else 20)
    view = text_of(Context(4_000).prepare(talk.body))
    assert "fatal: undefined symbol zlib_open" in view
    assert "BEGIN" in view or not newest


@every_api
def test_each_gap_is_marked_in_place_and_kept_lines_are_not_reworded(api):
    lines = bulk(1_000).split("\n")
    lines[500] = "FAILED tests/test_sync.py::test_resume"
    talk, context = Talk(api).use("run", {"command": "pytest"}, "\n".join(lines)), Context(5_000)
    shown = text_of({"input": context.prepare(talk.body)[talk.field][-1]})
    rebuilt = []
    for line in shown[shown.index(lines[0]) :].split("\n"):
        if line.startswith("[… "):
            line = context.recall(talk.body, handle=HANDLE.search(line)[0], lines=line.split()[-1][:-1])
        rebuilt.append(line)
    assert lines[500] in shown
    assert "\n".join(rebuilt) == "\n".join(lines)


@every_api
@pytest.mark.parametrize("name", ["recall", "mcp__foveal__recall"])
def test_what_the_agent_recalled_arrives_whole(api, name):
    talk, context = Talk(api).work(30), Context(10_000)
    context.prepare(talk.body)
    fetched = bulk(170, 777)
    assert fetched in text_of(context.prepare(talk.use(name, {"handle": "h123456789"}, fetched).body))
    assert fetched not in text_of(context.prepare(talk.work(9).use("read", {}, fetched).body))


@every_api
def test_a_handle_is_shown_only_with_a_tool_that_resolves_it(api):
    talk, context = Talk(api), Context(4_000)
    first = context.prepare(talk.body)
    later = context.prepare(talk.work(20).body)
    assert HANDLE.search(text_of(later))
    assert tool_names(first) == tool_names(later) == ["read", "run", "recall"]
    chat = Talk(api, tools=())
    for step in range(30):
        chat.reply(bulk(20, step)).say(bulk(30, step + 99))
    assert not HANDLE.search(text_of(sent := cut(chat)))
    assert "tools" not in sent


@every_api
def test_a_file_that_is_unchanged_since_a_read_now_out_of_view_comes_back(api):
    content, context = bulk(25, 555), Context(8_000)
    talk = Talk(api).use("read", {"path": "src/a.py"}, content).work(60)
    assert content not in text_of(context.prepare(talk.body))
    sent = context.prepare(talk.use("read", {"path": "src/a.py"}, "File unchanged since last read.").body)
    assert content in text_of({"input": accepted(api, sent)[talk.field][-1]})


def test_a_line_that_opens_with_thousands_of_digits_is_no_line_number():
    lines = [f"{number}\t{line}" for number, line in enumerate(bulk(600).splitlines(), start=1)]
    lines.insert(2, f"{'9' * 5_000}\tdigits")
    assert "not shown" in text_of(sent(Talk("chat").use("read", {"path": "a.py"}, "\n".join(lines))))


def test_recall_refuses_what_is_not_text_and_lines_that_do_not_exist():
    talk, context = Talk("chat").use("run", {}, bulk(600)), Context(BUDGET)
    handle = HANDLE.findall(text_of(sent(talk, context)))[0]
    for arguments, message in (
        ({"query": 5}, "query must be a string"),
        ({"handle": 5}, "handle must be a string"),
        ({"handle": handle, "lines": "0"}, "has lines 1-600"),
    ):
        with pytest.raises(InputError, match=message):
            context.recall(talk.body, **arguments)


@pytest.mark.parametrize("line", ["12:00 api ERROR pool is full", '{"level":"error","msg":"pool is full"}'])
def test_the_errors_in_the_middle_of_a_long_log_survive(line):
    talk = Talk("chat").use("search_logs", {}, "\n".join([bulk(300), *[line] * 9, bulk(300, 1)]))
    assert line in Context(4_000).prepare(talk.body)["messages"][-1]["content"]
