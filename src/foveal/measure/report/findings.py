"""What to change, ranked by what it costs. Findings can overlap, so their costs do not add up."""

from collections.abc import Callable, Iterable
from itertools import islice

from foveal.measure.clients import CLIENTS, remedy_for
from foveal.measure.report.values import Cost, Evidence, Finding, Found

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


def findings_of(evidence: Iterable[Found], client_of: Callable[[Evidence], str]) -> list[Finding]:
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
        findings.append(Finding(kind, title, _joined(remedies), cost, found))
    return sorted(findings, key=lambda finding: finding.cost.dearest_first())


def _joined(remedies: dict[str, set[str]]) -> str:
    """Each comes with the clients that it is for. They are named where they differ, if they are public ones."""
    is_mixed = len({frozenset(clients) for clients in remedies.values()}) > 1
    labels = (", ".join(sorted(clients & CLIENTS.keys())) * is_mixed for clients in remedies.values())
    named = (f"{label}: {remedy}" if label else remedy for label, remedy in zip(labels, remedies, strict=True))
    return " ".join(islice(named, _MOST_REMEDIES))
