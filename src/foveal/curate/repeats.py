"""Saying it once, under `lossless`: a long run of lines that the view already holds becomes a pointer to them.

A pointer leads only to a text that stands whole in the view, and that no other call's caption fits. A cut writes the
view anew from the history, so a pointer never outlasts what it points at.
"""

import re
from difflib import SequenceMatcher

from msgspec.structs import replace

from foveal.curate.buffer import is_plain_output, rewritable
from foveal.curate.plan import Plan, Rewrite
from foveal.curate.quoting import caption
from foveal.curate.turn import Turn
from foveal.signals.actions import words_of
from foveal.signals.segments import Segment

_FEWEST_LINES, _FEWEST_CHARACTERS = 4, 320
_COMPARES = re.compile(r"(?i)\b(diff|compare|cmp|comm|git (show|log -p))\b")
_DIFF = re.compile(r"^(diff --git |@@ -\d+)", re.MULTILINE)
_ROW = re.compile(r"^(?: *(\d{1,9})(?:→|\t|: |:$))?(.*)$", re.MULTILINE)
_PADDING = re.compile(r"^ +(?=\d+[→\t])", re.MULTILINE)
_POINTS = ": the same as "


def said_once(turn: Turn, plan: Plan) -> list[Rewrite]:
    rewrites: list[Rewrite] = []
    for result in rewritable(turn, max(turn.sent, plan.start)):
        if len(result.text) >= _FEWEST_CHARACTERS and _may_be_abridged(turn, result) and not turn.hides(plan)(result):
            source = None if turn.provider_clears else _source(turn, plan.adding(*rewrites), result)
            text = _with_pointers(result, source) if source else result.text
            text = _PADDING.sub("", text) if result.lines.numbered else text
            rewrite = Rewrite(result.index, result.part, text, loses_nothing=True)
            rewrites += [rewrite] * (text != result.text and turn.growth(rewrite) < 0)
    return rewrites


def without_pointers(plan: Plan) -> Plan:
    kept = tuple(each for each in plan.rewrites if not (each.loses_nothing and _POINTS in each.text))
    return plan if kept == plan.rewrites else replace(plan, rewrites=kept, reason="the provider may clear results")


def _may_be_abridged(turn: Turn, result: Segment) -> bool:
    call = f"{' '.join(words_of(result.tool))} {result.action.command}"
    compares = _COMPARES.search(call) or _DIFF.search(result.text, 0, 2_000)
    return is_plain_output(turn, result) and not compares


def _source(turn: Turn, plan: Plan, result: Segment) -> Segment | None:
    """The text above that shares most lines with the result."""
    partial = {(each.message, each.part) for each in plan.rewrites if each.shortens or _POINTS in each.text}
    shown = (each for at in plan.shown(result.index + 1) for each in turn.history[at].segments)
    above = [each for each in shown if (each.cause or each.kind == "call") and each.place < result.place]
    if any(each.place in partial and each.purpose == result.purpose for each in above):
        return None  # A model that could not follow a pointer repeats its call, and then gets the text.
    shared = {each: len(each.long_lines & result.long_lines) for each in above if each.place not in partial}
    best = max(shared, key=shared.__getitem__, default=None)
    if not best or shared[best] < _FEWEST_LINES:
        return None
    alike = [each for each in above if (each.kind, each.tool) == (best.kind, best.tool)]
    return best if [*map(caption, alike)].count(caption(best)) == 1 else None


def _rows(segment: Segment) -> tuple[list[int], list[str]]:
    """The number printed beside each line, or 0, and the lines. The numbers beside a search's matches are content."""
    rows = _ROW.findall(segment.text) if segment.lines.numbered else [("", line) for line in segment.text.split("\n")]
    return [int(number or 0) for number, _ in rows], [line for _, line in rows]


def _with_pointers(result: Segment, source: Segment) -> str:
    """Each pointer stands between the first and the last line of its run."""
    (our_numbers, ours), (their_numbers, theirs) = _rows(result), _rows(source)
    printed, body = result.text.split("\n"), result.text.count("\n", 0, result.reading.body[1]) + 1
    name = f"{'your call' if source.kind == 'call' else 'the result of'} {caption(source)} above"
    for at, start, size in reversed(SequenceMatcher(None, theirs, ours[:body]).get_matching_blocks()):
        inner = ours[start + 1 : start + size - 1]
        if len(inner) < _FEWEST_LINES or sum(map(len, inner)) < _FEWEST_CHARACTERS:
            continue
        here, there = _span(our_numbers[start : start + size]), _span(their_numbers[at : at + size])
        # Without numbers, the model goes by the first line, so that must occur only once.
        if (here or not result.lines.numbered) and (there or (theirs[at].strip() and theirs.count(theirs[at]) == 1)):
            where = f"{there} of" if there else "those after the previous line in"
            printed[start + 1 : start + size - 1] = [f"[… {here or f'{len(inner)} lines'}{_POINTS}{where} {name}]"]
    return "\n".join(printed)


def _span(numbers: list[int]) -> str:
    is_unbroken = numbers[0] and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return f"lines {numbers[1]}-{numbers[-2]}" if is_unbroken else ""
