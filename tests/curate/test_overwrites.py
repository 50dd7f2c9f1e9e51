"""A call that would damage a file because of a cut is held back."""

import re

import pytest

from foveal import Context
from tests.support.conversations import Talk, bulk

TOOLS = ("read", "run", "write", "edit")
WRITE = ("write", {"path": "web/config.py", "content": "DEBUG = True"})


def answer(talk, *call):
    context = Context(6_000)
    context.prepare(talk.body)
    return context.answer(talk.body, talk.call(*call))


def after_a_cut():
    return Talk("chat", tools=TOOLS).use("read", {"path": "web/config.py"}, "SECRET_LINE = 1").work(30)


def test_a_blind_overwrite_is_held_back_once_and_the_model_is_told_to_read():
    held = answer(talk := after_a_cut(), *WRITE)
    assert ("Read the file" in held, "SECRET_LINE" in held) == (True, False)
    assert answer(talk.use(*WRITE, held), *WRITE) is None


@pytest.mark.parametrize(
    ("read", "is_held"),
    [
        ({"path": "./web/config.py"}, False),
        ({"path": "config.py"}, True),
        ({"path": "web/config.py", "limit": 1}, True),
    ],
)
def test_only_reading_all_of_that_very_file_lets_it_through(read, is_held):
    assert bool(answer(after_a_cut().use("read", read, "OTHER = 1"), *WRITE)) == is_held


def test_a_new_file_is_let_through():
    assert answer(after_a_cut(), "write", {"path": "web/urls.py", "content": "x"}) is None


@pytest.mark.parametrize(
    ("tool", "name", "frame"),
    [("write", "content", "{}"), ("edit", "new", "{}"), ("run", "command", "cat > b.py <<'EOF'\n{}\nEOF")],
)
def test_a_write_that_holds_one_of_foveals_marks_is_held_back(tool, name, frame):
    talk = Talk("chat", tools=TOOLS).use("read", {"path": "a.py"}, bulk(900))
    shown = Context(6_000).prepare(talk.body)["messages"][-1]["content"]
    assert "Foveal's mark" in answer(talk, tool, {"path": "b.py", name: frame.format(shown)})
    alike = re.sub(r"h\d{9}", "h123456789", shown)  # As in a page about Foveal.
    assert answer(talk, tool, {"path": "b.py", name: frame.format(alike)}) is None


def test_a_file_too_long_to_be_shown_whole_is_still_held_back_only_once():
    held = answer(talk := after_a_cut(), *WRITE)
    context = Context(6_000)
    context.prepare(talk.use(*WRITE, held).body)
    assert context.curate(talk.use("read", {"path": "web/config.py"}, bulk(600)).body).account.shaped
    assert context.answer(talk.body, talk.call(*WRITE)) is None


@pytest.mark.parametrize(
    ("read", "write"),
    [
        (("run", {"command": "cat search.py b.py"}), ("write", {"path": "search.py", "content": "x"})),
        (("run", {"command": "cat Makefile"}), ("save_file", {"path": "Makefile", "code": "x"})),
        (("read", {"paths": ["C:\\r\\a.py"]}), ("write", {"path": "C:/r/a.py", "content": "x"})),
        (("read", {"path": "a.py"}), ("apply_patch", {"input": "*** Begin Patch\n*** Add File: a.py\n+x"})),
    ],
)
def test_other_ways_to_read_and_to_replace_a_file_count(read, write):
    talk = Talk("chat", tools=(*TOOLS, "save_file", "apply_patch")).use(*read, "LINE = 1").work(30)
    assert "Read the file" in answer(talk, *write)
