"""What to change, ranked by what it costs. Findings can overlap, so their costs do not add up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import islice

from foveal.measure.clients import CLIENTS, remedy_for
from foveal.measure.replay.values import Cost
from foveal.measure.report.timeline import Exchange, Timeline, Track, recalls_in
from foveal.measure.report.values import Evidence, Found, ReportFinding
from foveal.meter.tokens import count_text
from foveal.wire.model import Tool

_SHORT_DESCRIPTION = 100
_TOOL_SEARCH = re.compile(r"(?i)tool_?search")
_NO_SUCH_TOOL = re.compile(
    r"(?i)(<tool_use_error>)?(error: )?(no such tool|unknown tool|unsupported (custom tool )?call"
    r"|\S+ is not a valid tool|tool \S+ (was )?not found)"
)
_HUGE, _PAGE = 5_000, 2_000
_WORTH_REPEATING, _QUOTED = 200, 300
_TELLING_ERROR = 30  # A shorter error, such as a bare exit code, is the same failure only if the call was the same.
_MOST_REMEDIES = 3
# Each kind's title and remedy. Neither ever quotes a log.
KINDS = {
    "unused_tools": (
        "Tools declared on every call and never used",
        "Defer them behind a tool search, or remove those that no run needs.",
    ),
    "long_descriptions": (
        "Long descriptions on tools that are used",
        "Cut each to about 100 tokens: what the model needs to choose and call it.",
    ),
    "idle_tool_search": (
        "Tool search is on, but nothing is deferred",
        "Set defer_loading on the rarely used tools, or remove the search.",
    ),
    "unknown_tools": (
        "Calls to tools that do not exist",
        "Correct the name in your prompts, or rename the tool as the model expects.",
    ),
    "cache_expired": (
        "The cache expired during a pause",
        "Ask for a longer cache lifetime, or cut the history when you resume.",
    ),
    "cache_broken": (
        "A changed prompt broke the cache",
        "Only append. Change the model, tools or history rarely, and all at once.",
    ),
    "cache_reasoning": (
        "Dropped reasoning broke the cache",
        "Have the provider keep reasoning across turns, if the model allows it.",
    ),
    "cache_missed": (
        "The cache missed, for no cause that the log shows",
        "Pin the provider, cache key and thinking settings; diff two requests.",
    ),
    "cache_unused": (
        "No call reports a cache read",
        "Turn prompt caching on, and keep what varies out of the prompt's start.",
    ),
    "huge_results": (
        "Huge tool results, paid for on every later call",
        "Page or filter the output to about 2,000 tokens before its first send.",
    ),
    "repeated_results": (
        "Results fetched again while still in view",
        "Have the tool say that nothing changed, instead of sending it again.",
    ),
    "repeated_failures": (
        "The same failure, more than once",
        "Make the error say what to do next, or put that in the instructions.",
    ),
    "compaction_losses": (
        "A compaction dropped what was needed later",
        "Keep the lines in use across a cut, and leave a way to recall the rest.",
    ),
    "recalls": (
        "The model used recall, which takes another call",
        "If that is frequent, raise the budget or pin what the task needs.",
    ),
    "over_budget": (
        "What cannot be cut is over the budget",
        "Raise the budget, defer tools, or shorten the system prompt or task.",
    ),
    "foveal": (
        "What Foveal would have saved, in simulation",
        "Use foveal.wrap or foveal serve. Compare budgets with foveal replay.",
    ),
}


def findings_of(evidence: Iterable[Found], client_of: Callable[[Evidence], str]) -> list[ReportFinding]:
    """Groups evidence by its kind of finding. The remedies are for the clients and tools of the dearest evidence."""
    by_kind: dict[str, list[Evidence]] = {}
    for kind, each in evidence:
        by_kind.setdefault(kind, []).append(each)
    findings = []
    for kind, found in by_kind.items():
        found.sort(key=lambda each: each.cost.dearest_first())
        title, remedy = KINDS[kind]
        cost = sum((each.cost for each in found), Cost())
        remedies: dict[str, set[str]] = {}
        for each in found:
            remedies.setdefault(remedy_for(kind, client_of(each), each.tool) or remedy, set()).add(client_of(each))
        findings.append(ReportFinding(kind, title, _joined(remedies), cost, found))
    return sorted(findings, key=lambda finding: finding.cost.dearest_first())


def _joined(remedies: dict[str, set[str]]) -> str:
    """Takes each remedy with its clients. Where remedies are for different clients, the well-known ones are named."""
    is_mixed = len({frozenset(clients) for clients in remedies.values()}) > 1
    labels = (", ".join(sorted(clients & CLIENTS.keys())) * is_mixed for clients in remedies.values())
    named = (f"{label}: {remedy}" if label else remedy for label, remedy in zip(labels, remedies, strict=True))
    return " ".join(islice(named, _MOST_REMEDIES))


def waste_in(timeline: Timeline, exact: Mapping[str, int]) -> Iterator[Found]:
    """The evidence about tools, results and curated calls. `exact` has a counting endpoint's size for each tool."""
    yield from _definitions(timeline, exact)
    yield from _unknown_tools(timeline)
    # A result that no call read has cost nothing.
    yield from (("huge_results", each) for each in _huge(timeline) if each.cost.tokens)
    yield from (("repeated_results", each) for each in _repeats(timeline) if each.cost.tokens)
    yield from (("repeated_failures", each) for each in _failures(timeline))
    yield from _curated(timeline)


def _definitions(timeline: Timeline, exact: Mapping[str, int]) -> Iterator[Found]:
    called = {piece.tool for track in timeline.tracks for piece in track.pieces if piece.bucket == "arguments"}
    costs: defaultdict[tuple[str, str], Cost] = defaultdict(Cost)
    notes: dict[tuple[str, str], str] = {}
    for track in timeline.tracks:
        for kind, name, tokens, note in _wasted(track, called, exact):
            costs[kind, name] += track.prefix_cost(tokens)
            notes[kind, name] = note
    for (kind, name), cost in costs.items():
        yield kind, Evidence(notes[kind, name], cost, tool=name)


def _wasted(track: Track, called: set[str], exact: Mapping[str, int]) -> Iterator[tuple[str, str, int, str]]:
    """The kind of finding, the tool, the tokens that it wastes on each call, and a note."""
    tools = track.recording.tools or ()
    loaded = [tool for tool in tools if not tool.deferred]
    sizes = [exact.get(tool.name, size) for tool, size in zip(loaded, track.sizes, strict=False)]
    for tool, piece, size in zip(loaded, track.pieces, sizes, strict=False):
        if _TOOL_SEARCH.match(tool.name):
            if len(loaded) == len(tools):
                note = f"all {len(tools):,} definitions, {sum(sizes):,} tokens, are sent in full beside it"
                idle = sum(each for other, each in zip(loaded, sizes, strict=True) if other.name not in called)
                yield "idle_tool_search", tool.name, max(idle, size), note
        elif not _was_called(tool, called):
            if size:
                yield "unused_tools", tool.name, size, f"{size:,} tokens on each call"
        elif (length := round(count_text(tool.description) * size / piece.counted)) > 2 * _SHORT_DESCRIPTION:
            yield "long_descriptions", tool.name, length - _SHORT_DESCRIPTION, f"a description of {length:,} tokens"


def _was_called(tool: Tool, called: set[str]) -> bool:
    # A provider's own tool is declared as `web_search_preview`, say, and called as `web_search`.
    return tool.name in called or (not tool.schema and any(name and name in tool.name for name in called))


def _is_unknown(exchange: Exchange) -> bool:
    """Whether the tool does not exist. One that is not declared may have been loaded later, so it must also fail."""
    if _NO_SUCH_TOOL.match(exchange.result.text):
        return True
    tools = exchange.track.recording.tools
    return bool(tools) and all(exchange.call.name != tool.name for tool in tools or ()) and exchange.failed


def _unknown_tools(timeline: Timeline) -> Iterator[Found]:
    real = {tool.name for track in timeline.tracks for tool in track.recording.tools or ()}
    imagined = defaultdict(list)
    for exchange in timeline.exchanges:
        if _is_unknown(exchange):
            imagined[exchange.call.name].append(exchange)
        else:
            real.add(exchange.call.name)
    for name, attempts in imagined.items():
        nearest = _nearest(name, real - {name})
        note = "the nearest real name is" if nearest else "no real name is near it"
        cost = sum((attempt.waste() for attempt in attempts), Cost())
        yield "unknown_tools", Evidence(note, cost, tuple(attempt.number for attempt in attempts), name, nearest)


def _nearest(name: str, real: set[str]) -> str:
    # A model often drops a server's prefix, or changes the case.
    spellings = {each.casefold().rpartition("__")[2]: each for each in sorted(real)}
    near = get_close_matches(name.casefold().rpartition("__")[2], spellings, n=1, cutoff=0.5)
    return spellings[near[0]] if near else ""


def _huge(timeline: Timeline) -> Iterator[Evidence]:
    for each in timeline.exchanges:
        if (size := each.result_tokens) >= _HUGE:
            cost = each.carrying_cost(size - _PAGE)
            yield Evidence(f"{size:,} tokens", cost, (each.number,), each.call.name, each.subject)
    for track in timeline.tracks:  # A trace without text has no exchanges.
        for position, step in enumerate(track.steps):
            for tool, size in step.arrived.items():
                if size >= _HUGE:
                    cost = track.carrying_cost(position, size - _PAGE)
                    yield Evidence(f"{size:,} tokens of results in one turn", cost, (step.number,), tool)


def _repeats(timeline: Timeline) -> Iterator[Evidence]:
    copies = defaultdict(list)
    for exchange in timeline.exchanges:
        if exchange.result_tokens >= _WORTH_REPEATING:
            for place in exchange.places:
                # After a clearing, the earlier copy may have been out of view.
                stretch = place.track.next_clearing(place.arrival)
                copies[place.track, stretch, exchange.output].append((exchange, place))
    costs: defaultdict[str, Cost] = defaultdict(Cost)
    found: defaultdict[str, dict[int, Exchange]] = defaultdict(dict)
    for (_, _, output), held in copies.items():
        if len(held) > 1 and not held[0][0].failed:
            for each, place in held[1:]:
                costs[output] += place.track.carrying_cost(place.arrival, each.result_tokens)
            found[output].update((id(each), each) for each, _ in held)
    for output, cost in costs.items():
        first, *others = same = list(found[output].values())
        note = f"the same {others[0].result_tokens:,} tokens, {len(same)} times"
        yield Evidence(note, cost, tuple(each.number for each in same), first.call.name, first.subject)


def _failures(timeline: Timeline) -> Iterator[Evidence]:
    attempts = defaultdict(list)
    for exchange in timeline.exchanges:
        subject = "" if len(exchange.output) >= _TELLING_ERROR else exchange.call.arguments
        attempts[exchange.call.name, exchange.output, subject].append(exchange)
    for (name, error, arguments), alike in attempts.items():
        is_failure = len(alike) > 1 and (alike[0].failed or alike[-1].failed)  # Most repeats are confirmations.
        same = [each for each in alike if each.failed and not _is_unknown(each)] if is_failure else []
        # Calls made side by side could not learn from each other.
        if again := [attempt for attempt in same if attempt.number != same[0].number]:
            cost = sum((attempt.waste() for attempt in again), Cost())
            subject = same[0].subject if arguments else ""
            quote = f"{subject} {same[0].answer.failure if len(error) > _QUOTED else error}".strip()
            yield Evidence(f"{len(same)} times", cost, tuple(attempt.number for attempt in same), name, quote)


def _curated(timeline: Timeline) -> Iterator[Found]:
    curated = [(step, trace) for step in timeline.steps if (trace := step.call.trace) and not trace.observed]
    for step, trace in curated:
        if trace.hidden and step.previous and (asked := step.previous.call.trace) and recalls_in(asked):
            yield "recalls", Evidence("one more call, to read what was recalled", step.whole(), (step.number,))
    if over := [(step, trace.excess) for step, trace in curated if trace.excess]:
        cost = sum((step.cost(tokens, step.rate(0, step.usage.input)) for step, tokens in over), Cost())
        note = f"by up to {max(tokens for _, tokens in over):,} tokens"
        yield "over_budget", Evidence(note, cost, tuple(step.number for step, _ in over))
