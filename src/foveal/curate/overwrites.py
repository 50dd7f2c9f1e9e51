"""Calls that would damage a file because of what Foveal did to the view. They are held back, and the model is told why.

A client lets its agent replace a file because the agent has read it, and does not know that Foveal has since cut the
read. And a model that copies a shortened text may copy the mark that stands for the rest.
"""

import re
from collections.abc import Iterable
from posixpath import normpath

from foveal.curate.plan import Plan
from foveal.curate.quoting import inline
from foveal.curate.turn import Turn
from foveal.signals.actions import edits_files, read_action
from foveal.signals.clients import HELD_BACK
from foveal.signals.segments import Segment, segments_of
from foveal.wire.model import Call, Message

ALONGSIDE = f"{HELD_BACK}, because it came with another that was. It has not run. Send it again."
_MAY_WRITE = ("changes", "runs")
_RANGES = frozenset(("offset", "limit", "lines", "view_range", "start_line", "end_line", "startLine", "range"))
_MARK = re.compile(r"\[… [^\n\]]{0,80}(?:not shown|: the same as )[^\n\]]{0,400}\]")


def may_overwrite(turn: Turn, plan: Plan, tools: Iterable[str]) -> list[str]:
    """Those of the tools whose calls must be looked at before the client gets them."""
    if any("[… " in text for text in plan.texts):
        return [tool for tool in tools if read_action(tool, ()).effect in _MAY_WRITE]  # A shell can write a file too.
    return [tool for tool in tools if edits_files(tool)] if plan.start or plan.shortens_more_than(Plan()) else []


def held_back(turn: Turn, plan: Plan, call: Call) -> str:
    """What to tell the model in place of making the call, or nothing if it may go ahead."""
    (asked,) = segments_of(Message("assistant", (call,)), len(turn.history), 0, lambda _: None)
    for mark in _MARK.findall(asked.text.replace("[...", "[…")) if asked.action.effect in _MAY_WRITE else ():
        recalled = (each.text for each in turn.history.of_kind("result", plan.start) if each.is_recalled)
        if any(mark in text for text in (*plan.texts, *recalled)):
            return (
                f"{HELD_BACK}, and it has not run. It holds {inline(mark, 300)}, which is Foveal's mark for text "
                "that it left out of your view. Read that text, and send the call again with it in place of the mark."
            )
    for path in () if asked.action.command else asked.action.overwrites:
        if _is_unseen(turn, plan, _normal(path)):
            return (
                f"{HELD_BACK}, and it has not run. It would replace all of {inline(path, 300)}, whose text has left "
                "your view since you last saw it. Read the file, and then send the call again, changed if need be."
            )
    return ""


def _is_unseen(turn: Turn, plan: Plan, path: str) -> bool:
    """Whether the model last saw the file in what is now out of view. It is told so only once."""
    hides, name, is_unseen = turn.hides(plan), path.rpartition("/")[2], False
    for result in (each for each in turn.history.of_kind("result") if name in each.file_names):
        # A path that only ends alike may be this file, so it can hold a call back. It cannot let one through.
        paths = [*map(_normal, result.action.files)]
        if hides(result):
            saw_it = result.went_through and (result.action.effect == "reads" or bool(result.action.overwrites))
            is_unseen |= saw_it and any(_may_be_one_file(path, each) for each in paths)
        elif path in paths and result.text.startswith(HELD_BACK) and result.text != ALONGSIDE:
            return False
        elif path in paths and _shows_all(result):
            is_unseen = False
    return is_unseen


def _normal(path: str) -> str:
    return normpath(path.replace("\\", "/"))


def _may_be_one_file(one: str, other: str) -> bool:
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def _shows_all(result: Segment) -> bool:
    if not (result.shows_a_file and result.cause):
        return result.went_through and bool(result.action.overwrites)
    if command := result.action.command.split():
        return command[0] == "cat" and len(command) == 2
    return _RANGES.isdisjoint(name for name, _ in result.cause.arguments)
