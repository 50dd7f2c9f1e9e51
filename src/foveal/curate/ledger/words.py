"""The user's own words, by whatever route they came, and the proposals that they answer.

Under pressure pasted bulk gives way, and then whole messages, oldest first but for those on the task's subject: a rule
must never outlive the message that changed it.
"""

import re
from collections.abc import Sequence
from itertools import groupby, product, zip_longest

from msgspec import Struct

from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.curate.ledger.section import Line, Material
from foveal.curate.quoting import fenced, label_of
from foveal.curate.shaping import abridge, in_part, shorten
from foveal.lazy import cached_property
from foveal.meter.tokens import count_text
from foveal.search.terms import terms
from foveal.signals.notable import cues_in
from foveal.signals.passages import Span
from foveal.signals.segments import Segment

BULK = 400
"""Tokens beyond which a message is taken to hold pasted material."""
_STUB, _FRAME, _SHORT, _GAP = 100, 8, 80, 32
_LONGEST_PROPOSAL, _SHORTEST_PROPOSAL = 8_000, 300
_TIGHT = 600  # Tokens. With less, the options that were not chosen would push out what was done.
_OPENING, _BARE, _CLOSING = 80, 24, 300  # Characters.
_MOST_QUESTIONS, _BESIDE_A_SUMMARY = 3, 1_200
_CHOICE = re.compile(
    r"(?<![\w.,$€£/-])#?\d(?![\w/-]|[.,]\d)|\b[B-E]\b|\bA[).]|(?i:\b(options?|first|second|third|fourth|last|former"
    r"|latter|both|that one|your (suggestion|proposal|plan|idea|recommendation))\b)"
)


_ITEM = re.compile(r"^[ #*]*(?:Option )?(\d|[A-E])\b[.):*]", re.MULTILINE)
_ORDINALS = {"first": "1", "second": "2", "third": "3", "fourth": "4"}


class Said(Struct, frozen=True, dict=True):
    source: Segment
    span: Span

    @property
    def text(self) -> str:
        return self.source.text[slice(*self.span)]

    @cached_property
    def tokens(self) -> int:
        return count_text(self.text)

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(stem for stem in terms(self.text[:2_000]) if len(stem) > 3)


def said_in(history: History) -> list[Said]:
    return history.fold(_with_said, list[Said](), len(history))


def users_words(material: Material, room: int) -> list[Line]:
    history, plan, handles = material.history, material.plan, material.handles
    everything = said_in(history)
    said = [each for each in everything if each.source.index < plan.start and _is_quoted(material, each)]
    task = frozenset[str]().union(*(each.stems for each in everything if each.source.index < history.opening))
    # Bulk that can be recalled does not crowd out the rest of the handover.
    comfortable = room // 3 if handles else room
    limits = _limits(said, task, comfortable, room, is_open=bool(said) and said[-1] is everything[-1])
    cues = latest_cues(history)
    lines: list[Line] = []
    for stays, group in groupby(zip(said, limits, strict=True), key=lambda pair: pair[1] > 0):
        if not stays:
            lines.append(_gap([each.source for each, _ in group], handles=handles))
            continue
        for each, limit in group:
            is_whole = limit >= each.tokens
            text = each.text if is_whole else shorten(each.source, limit, handles=handles, cues=cues, within=each.span)
            size = each.tokens if is_whole else count_text(text)
            lines.append(
                Line(each.source, fenced(text, label_of(each.source, relays="the user")), size + _FRAME, each.span[0])
            )
    return lines


def _is_quoted(material: Material, said: Said) -> bool:
    """A message that stays for its picture stands above the handover, so its words are given again in their place."""
    at = said.source.index
    return not material.plan.shows(at) or (at >= material.history.opening and said.source.kind == "user")


def open_request(history: History) -> int:
    """Where the request in hand was made. A bare "go on", or a short answer to a question, makes no new one."""
    answers = history.answers(len(history)).items()
    requests = (
        each
        for reply, each in answers
        if len(each.body) > (2 * _OPENING if _leans_on(each.body, reply.text) else _BARE)
    )
    newest = next((each.index for each in requests), 0)
    return next((at + 1 for at in reversed(range(newest)) if history[at].role != "user"), 0)


def latest_cues(history: History) -> list[str]:
    """What the user last asked about, by which to choose among pasted files."""
    return [cue for each in said_in(history)[-1:] for cue in cues_in(each.text)]


def least_for_words(history: History, end: int) -> int:
    """The tokens that keep every message before `end`, with bulk at its shortest."""
    sizes = (each.tokens for each in said_in(history) if history.opening <= each.source.index < end)
    return sum(_FRAME + (size if size <= BULK else _STUB) for size in sizes)


def proposals(material: Material, room: int) -> list[Line]:
    """Each reply that the user chose from, and the last few that asked something. An answer needs its question.

    First each gets the option that was chosen, or its gist. Then, newest first, they become whole.
    """
    answers, handles = material.history.answers(material.plan.start), material.handles
    chosen = [reply for reply, answer in answers.items() if _chooses(answer.body, reply.text)]
    asking = [reply for reply, answer in answers.items() if _leans_on(answer.body, reply.text)][:_MOST_QUESTIONS]
    replies = sorted(filter(material.hides, {*chosen, *asking}), key=lambda each: -each.index)
    lines: dict[Segment, Line] = {}
    room = room * 2 // 5 if handles else room
    room = min(room, _BESIDE_A_SUMMARY) if material.summarised else room
    is_tight = handles and room < _TIGHT
    for limit, reply in product((_SHORTEST_PROPOSAL, _LONGEST_PROPOSAL), replies):
        options = _options(reply.text, answers[reply].body)
        # A sentence from an option that was not chosen would mislead.
        is_enough = options and (len(reply.text) > limit or is_tight)
        text = in_part(reply, options, handles=handles) if is_enough else abridge(reply, limit, handles=handles)
        line = Line.of(reply, text)
        if (cost := line.tokens - (lines[reply].tokens if reply in lines else 0)) <= room:
            lines[reply], room = line, room - cost
    return list(lines.values())


def _options(proposal: str, answer: str) -> list[Span]:
    """The items of a list that an answer names by number or letter."""
    labels = {_ORDINALS.get(each[0].lower(), each[0].strip("#).")) for each in _CHOICE.finditer(answer, 0, _OPENING)}
    items, spans = list(_ITEM.finditer(proposal)), []
    for item, following in zip_longest(items, items[1:]):
        if item[1] in labels:
            end = following.start() if following else len(proposal)
            spans.append((item.start(), min(end, item.start() + _LONGEST_PROPOSAL // 8)))
    return spans


def _leans_on(answer: str, reply: str) -> bool:
    """In any language, and whether it says yes or no."""
    return len(answer.encode()) <= _BARE or not {"?", "？", "؟"}.isdisjoint(reply[-_CLOSING:])


def _chooses(answer: str, reply: str) -> bool:
    is_possible = len(answer) <= _OPENING or _ITEM.search(reply)
    return bool(is_possible and _CHOICE.search(answer, 0, _OPENING if len(answer) > 4 * _OPENING else len(answer)))


def _with_said(said: list[Said], entries: Sequence[Entry]) -> list[Said]:
    return [*said, *(Said(each, span) for entry in entries for each in entry.segments for span in each.users_spans)]


def _limits(said: Sequence[Said], task: frozenset[str], comfortable: int, most: int, *, is_open: bool) -> list[int]:
    """The tokens that each message may keep."""
    limits = [each.tokens for each in said]
    total, finished = sum(limits) + _FRAME * len(limits), range(len(said) - is_open)
    steps = [(at, limit, comfortable) for limit in (BULK, _STUB) for at in finished if limits[at] > BULK]
    if is_open and limits[-1] > BULK:
        steps.append((len(said) - 1, max(min(BULK, most // 2), most * 2 // 3), most))
    order = _order_of_leaving(said, task) if total > most else ()
    for at, limit, allowed in (*steps, *((at, 0, most) for at in order)):
        if total > allowed and limit < limits[at]:
            spare = total - allowed if limit else limits[at]
            total -= min(spare, limits[at] - limit) + (0 if limit else _FRAME)
            limits[at] -= min(spare, limits[at] - limit)
    return limits


def _order_of_leaving(said: Sequence[Said], task: frozenset[str]) -> list[int]:
    """The task always stays, so messages on its subject go last, with the later ones on theirs and any bare retort."""
    subject, last = set(task), set[int]()
    for at, each in enumerate(said):
        is_retort = len(each.text.encode()) <= _BARE and (at == 0 or at - 1 in last)
        if is_retort or not subject.isdisjoint(each.stems):
            subject |= each.stems if each.tokens <= _SHORT else set()
            last.add(at)
    return sorted(range(len(said)), key=last.__contains__)


def _gap(run: Sequence[Segment], *, handles: bool) -> Line:
    what = "1 user message" if len(run) == 1 else f"{len(run)} user messages"
    span = run[0].handle if len(run) == 1 else f"{run[0].handle}..{run[-1].handle}"
    return Line(
        run[0], f"[… {what} not shown, which may change what stands above{f'; recall {span}' if handles else ''}]", _GAP
    )
