"""What happened, where no summary tells it: the agent's own words, and a line for each call with its outcome.

Each step can be told in several forms, from coarse to full. The forms worth most are taken until the room is spent, so
older stretches get coarser before they go.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeAlias

from foveal.curate.ledger.section import Line, Material, as_many_as_fit, stretch
from foveal.curate.quoting import caption, fenced, handle_of, inline, label_of, tool_name
from foveal.curate.shaping import abridge, digest, shorten
from foveal.signals.bindings import left_running
from foveal.signals.passages import Span
from foveal.signals.segments import Segment


class Worth(NamedTuple):
    """What a form is worth when new, and after how many replies it has lost half of that. Set by judgement."""

    new: float
    half_life: float
    sizes: tuple[int, ...] = ()
    """The characters of each fuller form, which is worth half of the one before."""


_EVENT = Worth(12, 400, (240, 1_600))  # A change to anything but a file, such as a booking.
_SUBJECT = Worth(12, 400, (1_600,))  # What a look-up returned for an id that the user gave.
_CONCLUSION = Worth(8, 100, (350, 1_400, 10_000))  # A reply that the user answered, or a sub-agent's report.
_NARRATION = Worth(5, 80, (350, 1_400, 10_000))
_INTENTION = Worth(1.5, 5, (350,))  # A reply that only says what comes next, or that was given again later.
_RECORD = Worth(5, 200, (400, 1_600))  # What a look-up returned, or the client announced.
_UNUSUAL = Worth(8, 200, (600,))  # The odd lines among routine rows.
_BULK = Worth(4, 25, (260,))  # Routine rows, or a long text. More than shows what it is would be an arbitrary sample.
_FAILURE = Worth(5, 40, (260, 900, 2_400))
_OUTPUT = Worth(4, 25, (260, 900))
_ANSWER = Worth(4, 80, (260,))  # An output so brief that it costs little more than its call.
_MATCHES = Worth(3, 20, (260, 900))  # What a search returned.
_SCRIPT = Worth(3, 40, (1_000, 4_000))  # The whole of a call that its line abridges.
_WRITTEN = Worth(3, 20, (500, 1_500))  # The text that an edit put in.
_CHANGE, _COMMAND, _LOOK = Worth(5, 100), Worth(4, 80), Worth(3, 40)  # A call's own line.
_SUPERSEDED, _WORTHLESS = 0.35, 0.25

_HORIZON = 200_000
"""Routine steps come from this many of the newest tokens, which bounds the time that a cut takes."""
_CAPTION, _ARGUMENTS, _ONE_LINE, _BRIEF = 200, 900, 160, 600  # Characters.
_LINE, _MOST_MISFITS, _FOR_GAPS = 20, 16, 0.04
_ID = re.compile(r"(?![\d-]{10}$)(?=.*[\d@])\S{4,64}")  # A date is none.
_INTENDS = re.compile(r"(?i)\W*((now|next|first),? )?(let me|let's|i'll)\b[^.\n]*\W*|[^.\n]*:\s*")


Form: TypeAlias = tuple[float, Callable[[], str]]


class Step(NamedTuple):
    about: Segment
    forms: list[Form]
    results: Sequence[Segment] = ()
    offset: int = -1
    """0 for a step that means nothing without the one before it."""


def timeline(material: Material, room: int) -> list[Line]:
    steps = list(_Steps(material)) if material.summarised < material.plan.start else []
    offers = [(worth, at, level) for at, step in enumerate(steps) for level, (worth, _) in enumerate(step.forms)]
    chosen: dict[int, tuple[int, Line]] = {}
    left, misfits = int((1 - _FOR_GAPS) * room), 0
    for worth, at, level in sorted(offers, reverse=True):
        if (worth < _WORTHLESS and material.handles) or misfits == _MOST_MISFITS:
            break
        step, (held, before) = steps[at], chosen.get(at, (-1, None))
        if level > held and (step.offset or at - 1 in chosen):
            line = Line.of(step.about, step.forms[level][1](), step.offset)
            if (cost := line.tokens - (before.tokens if before else 0)) <= left:
                chosen[at], left = (level, line), left - cost
            else:
                misfits += 1
    left += int(_FOR_GAPS * room)
    runs = groupby(range(len(steps)), key=chosen.__contains__)
    gaps = [[each for at in run for each in steps[at].results] for is_shown, run in runs if not is_shown]
    telling = [gap for gap in reversed(gaps) if len(gap) > 2 or any(each.action.effect != "reads" for each in gap)]
    marks = (stretch(gap, handles=material.handles and len(gap) > 3) for gap in telling)
    return [line for _, line in chosen.values()] + as_many_as_fit(marks, left)


def newest_results(material: Material, room: int) -> list[Line]:
    """Those that the model has not seen, because their call was too large to keep and took them with it."""
    unseen = max(material.history.unanswered, material.summarised)
    results = material.history.of_kind("result", unseen, material.plan.start)
    if not results or (limit := room // len(results) - 2 * _LINE) < _LINE:
        return []
    quotes = {each: fenced(shorten(each, limit, handles=material.handles), "tool output") for each in results}
    return [Line.of(each, f"- {caption(each, 80)} has just returned:\n{quote}") for each, quote in quotes.items()]


class _Steps:
    def __init__(self, material: Material) -> None:
        history, plan = material.history, material.plan
        horizon, removed = (
            history.reach(_HORIZON),
            history.segments_in(max(history.opening, material.summarised), plan.start),
        )
        self._material, self._handles, self._now = material, material.handles, history[-1].turn
        self._answered, self._told = history.answers(len(history)), {line.about for line in material.told}
        lasting = (
            each for each in removed if each.index >= horizon or each in self._answered or material.is_event(each)
        )
        self._removed = [
            each for each in lasting if each.kind != "call" and not (plan.shows(each.index) or each.only_fetches)
        ]
        self._last_run = {each.purpose: each for each in history.of_kind("result", horizon) if not each.refusal}
        self._last_to_say = {each.text: each for each in self._removed if each.kind in ("notice", "reply")}
        self._users_words = "\n".join(each.body[:2_000] for each in history.of_kind("user"))

    def __iter__(self) -> Iterator[Step]:
        for routine, group in groupby(self._removed, key=self._routine):
            run = list(group)
            yield from [self._file_calls(run)] if routine else (step for each in run for step in self._own(each))
            if routine and run[0].shows_an_edit:
                yield self._written(run)
            yield from (step for each in run if each.remarks for step in self._notices(each))

    def _routine(self, each: Segment) -> tuple[str, ...]:
        """Neighbours for which this is the same share one line: plain reads, or edits of one file."""
        is_plain = each.kind == "result" and each.went_through and not each.action.command
        if is_plain and each.shows_an_edit:
            return each.tool, *each.action.files
        return (each.tool,) * (is_plain and each.shows_a_file and not each.unusual)

    def _file_calls(self, results: Sequence[Segment]) -> Step:
        newest, paths = results[-1], dict.fromkeys(path for each in results for path in each.action.files)
        count = f" ({len(results)} calls)" * (len(results) > len(paths)) + " gave no error" * newest.shows_an_edit
        text = f"- {tool_name(newest)} {', '.join(inline(path, _CAPTION) for path in paths)}{count}"
        return Step(newest, [(self._value(_CHANGE if newest.shows_an_edit else _LOOK, newest), lambda: text)], results)

    def _written(self, results: Sequence[Segment]) -> Step:
        """What the edits put in, as the calls had it. That is no claim about what the files hold now."""
        paths = {path for each in results for path in each.action.files}
        calls = (each.cause.arguments for each in results if each.cause)
        values = ([value for name, value in each if not name.startswith("old")] for each in calls)
        text = "\n…\n".join(max(each, key=len) for each in values if each and max(each, key=len) not in paths)
        write = partial(_quoted_call, text, "The text that you put in")
        return Step(results[-1], self._forms(_WRITTEN, results[-1], len(text), write) if text else [], offset=0)

    def _own(self, each: Segment) -> Iterator[Step]:
        if each.kind == "reply" and each not in self._told:
            says_little = self._last_to_say[each.text] is not each or _INTENDS.fullmatch(each.text)
            worth = _CONCLUSION if each in self._answered else _INTENTION if says_little else _NARRATION
            write = partial(abridge, each, handles=self._handles, in_passing=each not in self._answered)
            yield Step(each, self._forms(worth, each, len(each.text), write))
        elif each.kind == "result" and not (each.action.effect == "plans" and each.went_through):
            yield from self._call(each)
        elif each.kind == "media":
            who, handle = caption(each, _CAPTION) if each.cause else "The user", handle_of(each, self._handles)
            text = f"- {who} gave {inline(each.text, _CAPTION)}, now out of view{handle}"
            yield Step(each, [(self._value(_LOOK if each.cause else _EVENT, each), lambda: text)])

    def _call(self, result: Segment) -> Iterator[Step]:
        is_repeated = bool(result.cause) and self._last_run.get(result.purpose, result) is not result
        is_superseded = is_repeated and not self._material.is_event(result)
        (line, output), write = self._worths(result), partial(self._telling, result, is_superseded)
        factor = _SUPERSEDED if is_superseded and output is not _UNUSUAL else 1
        forms: list[Form] = [(self._value(line, result) * (factor + 1) / 2, partial(write, 0))]
        if output and result.body.strip() and result not in self._told:
            forms += ((worth * factor, form) for worth, form in self._forms(output, result, len(result.body), write))
        yield Step(result, forms, [result])
        script = result.cause.text if result.cause and result.refusal else result.action.script
        if len(script) > _caption_room(result) and not is_superseded:
            worth = _CONCLUSION if result.action.effect == "plans" else _SCRIPT
            yield Step(
                result, self._forms(worth, result, len(script), partial(_quoted_call, script, "That call")), offset=0
            )

    def _worths(self, result: Segment) -> tuple[Worth, Worth | None]:
        """Of the call's line, and of its output."""
        effect = self._material.effect(result)
        if result.refusal or (self._material.is_event(result) and not result.failure):
            return _EVENT, _EVENT
        if effect == "delegates":
            return _CONCLUSION, _CONCLUSION
        if result.failure:  # Of a failed read or edit, one line says all that there is to say.
            return (_COMMAND, None) if result.shows_an_edit or effect == "reads" else (_FAILURE, _FAILURE)
        if result.unusual:
            return _COMMAND, _UNUSUAL
        is_bulk = len(result.body) > (_BRIEF if result.unusual is not None else 8 * _BRIEF)
        if is_bulk and not result.shows_a_file:
            return _COMMAND, _BULK
        if effect == "asks":
            ids = (value for _, value in (result.cause.arguments if result.cause else ()) if _ID.fullmatch(value))
            if len(result.body) <= 4 * _BRIEF and any(value in self._users_words for value in ids):
                return _SUBJECT, _SUBJECT
            return _COMMAND, _MATCHES if result.is_from_outside else _RECORD
        line = _CHANGE if effect == "changes" else _COMMAND if result.action.command else _LOOK
        if result.shows_a_file:  # It can be read again, and may have changed.
            return line, None
        if len(result.body) <= _ONE_LINE:
            return line, _ANSWER
        return line, _MATCHES if effect == "reads" and len(result.body) > _BRIEF else _OUTPUT

    def _value(self, worth: Worth, about: Segment) -> float:
        return worth.new / (1 + (self._now - about.turn) / worth.half_life)

    def _forms(self, worth: Worth, about: Segment, length: int, write: Callable[[int], str]) -> list[Form]:
        """A form for each size that shortens the text by enough to matter, and one for the first that need not."""
        sizes = [size for size in worth.sizes if length > size * 3 // 2]
        sizes += [length] * (len(sizes) < len(worth.sizes))
        return [(self._value(worth, about) / 2**level, partial(write, size)) for level, size in enumerate(sizes)]

    def _telling(self, result: Segment, is_superseded: bool, size: int) -> str:
        """A call's line, with so many characters of its output."""
        most = _ARGUMENTS if self._material.is_event(result) and not result.failure else _caption_room(result)
        line = f"- {caption(result, most)}"
        if result.refusal:
            line += " was refused by the user"
        elif result.has_failed:
            line += f" failed{' (run again since)' * is_superseded}"
        elif work := left_running(result):
            line += f" went on in the background as {inline(work, 80)}"
        output = digest(result, size) if size else ""
        line += handle_of(result, self._handles and len(result.body.strip()) > (len(output) or _BRIEF))
        if not output:
            return f"{line}, tool output: {inline(result.failure, _CAPTION)}" if result.failure else line
        is_short = output.count("\n") <= 1 and len(output) <= _ONE_LINE
        return f"{line} → {inline(output, _ONE_LINE)}" if is_short else f"{line}\n{fenced(output, 'tool output')}"

    def _notices(self, segment: Segment) -> Iterator[Step]:
        if segment.is_from_outside or self._last_to_say.get(segment.text, segment) is not segment:
            return
        for remark in (each for each in segment.remarks if each.meaning in ("event", "report")):
            worth = _CONCLUSION if remark.meaning == "report" else _RECORD
            write = partial(_notice, segment, (remark.start, remark.end))
            yield Step(segment, self._forms(worth, segment, remark.end - remark.start, write), offset=remark.start + 1)


def _caption_room(result: Segment) -> int:
    """A command of one line is given whole if it can be, which costs less than giving it twice."""
    script = result.action.script
    return _ARGUMENTS if 0 < len(script) <= (2 * _CAPTION if "\n" in script else _ARGUMENTS) else _CAPTION


def _quoted_call(text: str, title: str, size: int) -> str:
    shown = text if len(text) <= size else (text[:size].rpartition("\n")[0] or text[:size]) + "\n…"
    return f"{title}:\n{fenced(shown, 'tool call')}"


def _notice(segment: Segment, span: Span, size: int) -> str:
    return fenced(digest(segment, size, span), label_of(segment, relays="the client"))
