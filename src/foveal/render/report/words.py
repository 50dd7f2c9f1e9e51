"""The wording that a report's screen and page share."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from foveal.measure.report.period import project_name, zone_at
from foveal.measure.report.pieces import Bucket
from foveal.measure.report.prices import day_of
from foveal.measure.report.values import (
    DATES,
    Bill,
    Cost,
    Evidence,
    Group,
    LogRow,
    Overview,
    QuoteScores,
    Report,
    SentInput,
    Signal,
    TextSearch,
)
from foveal.render.report.holdout import compared
from foveal.render.text import NO_FIGURE, compact, money, net, one_line, pasteable, percent, plural, times

BUCKET_NAMES: dict[Bucket, str] = {
    "unlogged": "Not in the log",
    "system": "System prompt",
    "instructions": "Instructions, memory",
    "tools": "Tool definitions",
    "summary": "Summary",
    "history": "History, not itemised",
    "user": "User's words",
    "assistant": "Assistant text",
    "reasoning": "Reasoning",
    "arguments": "Tool arguments",
    "results": "Tool results",
    "media": "Media",
}
_FIGURES = 4  # As many as fit a narrow terminal.
SIGNAL_NAMES = {"growth": "Tokens per turn", "summary": "Summary's share", "refetching": "Fetched again"}


class Figure(Struct, frozen=True):
    label: str
    value: str
    note: str


def lead(report: Report | Overview) -> str:
    models = [spend.model for spend in report.bill.by_model if spend.model]
    named = ", ".join(models) if len(models) < 3 else plural(len(models), "model")
    calls = plural(report.bill.calls, "call")
    if isinstance(report, Overview):
        return " · ".join(filter(None, (report.period, plural(len(report.logs), "log"), calls, named)))
    main = report.call(report.last_call).agent
    if report.conversations > 1:
        calls += f" in {report.conversations:,} conversations"
    if delegated := sum(call.agent != main for call in report.calls):
        calls += f", {delegated:,} by sub-agents"
    return " · ".join(filter(None, (report.period, report.histories[0].source, calls, named)))


def figures(report: Report | Overview) -> list[Figure]:
    bill = report.bill
    about = "≈" * bill.estimated
    found = [
        Figure("Cost", dollars(bill), _price_note(bill)),
        Figure("Tokens in", about + compact(bill.input_tokens), f"{about}{compact(bill.output_tokens)} out"),
    ]
    if bill.cache_read_tokens or not bill.estimated:
        share = percent(bill.cache_read_tokens / (bill.input_tokens or 1))
        note = f"{compact(bill.cache_read_tokens)} read, {compact(bill.cache_write_tokens)} written"
        found.append(
            Figure("From cache", share, note if bill.cache_read_tokens or bill.cache_write_tokens else "none reported")
        )
    if isinstance(report, Report) and report.times_paid:
        last = report.call(report.last_call).input_tokens
        what = f"the last prompt ({about}{compact(last)})" if report.conversations == 1 else "each last prompt"
        found.append(Figure("Paid for", times(report.times_paid, int(report.times_paid < 10)), what))
    if len(found) < _FIGURES:
        found.append(_largest(report, about))
    return found


def _largest(report: Report | Overview, about: str) -> Figure:
    if isinstance(report, Overview):
        return Figure("Largest prompt", compact(max((log.largest_prompt for log in report.logs), default=0)), "")
    call = report.call(report.largest_call)
    share = f"{percent(call.input_tokens / call.window)} of the window" if call.window else ""
    return Figure("Largest prompt", about + compact(call.input_tokens), share)


def dollars(bill: Bill) -> str:
    """What is known of the price, marked when that is an estimate or only a part."""
    if bill.dollars is None and all(spend.dollars is None for spend in bill.by_model):
        return NO_FIGURE
    return f"{'≈' * bill.estimated}{money(bill.known_dollars)}{'+' * (bill.dollars is None or bill.too_low)}"


def _price_note(bill: Bill) -> str:
    if bill.dollars is not None and bill.too_low:
        return "at least: see notes"
    if bill.dollars is not None:
        return "at list prices" if bill.cache_read_tokens or not bill.estimated else "with no cache"
    unpriced = sum(spend.calls for spend in bill.by_model if spend.dollars is None)
    return "no known price" if unpriced == bill.calls else f"and {plural(unpriced, 'unpriced call')}"


def tables(report: Report | Overview) -> list[tuple[str, list[Group]]]:
    """The rows of each `--by`, with what they are by. A period has named its time zone already."""
    zone = "" if report.period else f" ({zone_at(None)})"
    return [(by + zone * (by in DATES), list(rows)) for by, rows in groupby(report.groups, lambda group: group.by)]


def group_name(group: Group) -> str:
    """As `--since` or `--only` takes it back."""
    return pasteable(group.name) if group.name else "not in the log"


def size(bill: Bill, among: Bill) -> float:
    """What a bar shows of a part of `among`: money, unless none of it has a price."""
    return bill.known_dollars if among.known_dollars else bill.input_tokens


def date(time: float | None) -> str:
    return f"{day.astimezone():%Y-%m-%d}" if (day := day_of(time)) else ""


def place(log: LogRow) -> str:
    """What to give a command to see this log."""
    return pasteable(log.path) if log.path else one_line(log.name)


def project(log: LogRow) -> str:
    return one_line(project_name(log.project))


def cost(amount: Cost) -> str:
    if amount.dollars is None:
        return f"{compact(amount.tokens)} tokens" if amount.tokens else ""
    return money(amount.dollars)


def evidence(each: Evidence) -> str:
    """Without its quote, which is set apart."""
    return ": ".join(filter(None, (each.tool, each.note)))


def calls(numbers: Sequence[int], most: int = 4) -> str:
    """Call numbers, with each run joined into a range."""
    distinct = sorted(set(numbers))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(distinct), lambda pair: pair[1] - pair[0])]
    spans = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"call{'s' * (len(distinct) > 1)} {', '.join(spans[:most])}{'…' * (len(spans) > most)}" if spans else ""


def signal_value(signal: Signal) -> str:
    if signal.value is None:
        return NO_FIGURE
    return f"{signal.value:+,.0f}" if signal.kind == "growth" else percent(signal.value)


def proxy(labels: QuoteScores) -> str:
    if not labels.quotes:
        return "No reply quoted its history."
    if labels.recall is None:
        return "The log does not show what was cleared."
    return f"A proxy, from {plural(labels.quotes, 'quote')}: not task success."


def done(report: Report | Overview) -> list[tuple[str, str]]:
    """What Foveal did, as labelled lines."""
    if not (traced := report.traced):
        return []
    both = filter(None, (traced.curated, traced.observed))
    where = (f" ({calls(cut.calls)})" * isinstance(report, Report) for cut in traced.cuts)
    failed = ", ".join(f"{count:,} {cause}" for cause, count in traced.errors.items())
    back = (
        traced.recalls and f"{plural(traced.recalls, 'recall')} by the model",
        traced.brought_back and f"{compact(traced.brought_back)} tokens unasked",
    )
    lines = [
        ("Sent", traced.curated and _change(traced.curated)),
        ("With Foveal", traced.curated and _money(traced.curated)),
        ("Would send", traced.observed and _change(traced.observed)),
        (
            "Would cost",
            traced.observed and _money(traced.observed) and f"{_money(traced.observed)}, before any recalls",
        ),
        ("Assuming", " ".join(dict.fromkeys(line for sent in both for line in sent.assumptions))),
        *(compared(traced.holdout) if traced.holdout else ()),
        *((f"Cut ×{len(cut.calls):,}", cut.reason + at) for cut, at in zip(traced.cuts, where, strict=True)),
        ("Brought back", ", ".join(each for each in back if each)),
        (
            "Summaries",
            traced.summary_tokens and f"{compact(traced.summary_tokens)} tokens, counted under “With Foveal”",
        ),
        ("Kept warm", traced.warmings and f"with {plural(traced.warmings, 'request')}"),
        ("No reply", failed + f"; Foveal retried {traced.retried:,}" * bool(traced.retried)),
        ("Faults", traced.faults and f"in Foveal or its store, on {plural(traced.faults, 'call')}"),
        ("SDK's own count", ", ".join(f"{name} {compact(tokens)}" for name, tokens in traced.snapshot.items())),
    ]
    return [(label, text) for label, text in lines if text]


def _change(sent: SentInput) -> str:
    share = 1 - sent.tokens / sent.original_tokens
    change = f"{percent(abs(share))} {'fewer' if share >= 0 else 'more'}"
    return f"≈{compact(sent.tokens)} tokens in place of ≈{compact(sent.original_tokens)}: {change}"


def _money(sent: SentInput) -> str:
    return "" if sent.dollars is None or not sent.original_dollars else f"≈{net(sent.dollars, sent.original_dollars)}"


def search_verdict(search: TextSearch, last_call: int) -> list[str]:
    if not search.in_view:
        return ["In no prompt that the log shows."]
    lines = [f"In view on {calls(search.in_view, 12)}."]
    lines += [f"Left at {calls(each.calls)}: {each.note}." for each in search.left]
    if search.uncertain:
        lines.append(
            f"Uncertain on {calls(search.uncertain)}: history was cleared or shortened, and no record says which."
        )
    if last_call not in search.in_view:
        lines.append("Out of view on the last call: the agent no longer had it.")
    elif last_call not in search.uncertain:
        lines.append("In view on the last call: if the agent missed it there, it had it and did not look.")
    return lines
