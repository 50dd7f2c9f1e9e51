"""A running proxy, for a person: the status line, what is said on exit, and the live page.

A saving is always money, net of everything that Foveal spent.

The module itself is the proxy's `Renderer`. The page is a shell that holds no content, and a script that fills it from
`state` and only ever sets those words as text. Each item of a list has an `id`, by which the script leaves it alone for
as long as it stays.
"""

import time
from collections.abc import Iterator, Sequence
from functools import cache

from foveal.connect.proxy.board import BoardEntry, ExtraCall, PastCut, Row
from foveal.connect.reporter import FAILED_REPLY, INTERRUPTED, UNUSABLE
from foveal.connect.tally import Totals
from foveal.curate.settings import Pin
from foveal.render.page import render_page
from foveal.render.text import NO_FIGURE, compact, money, net, one_line, percent, plural, safe
from foveal.traces.bills import Net
from foveal.wire.model import Json

_MOST_OVERGROWN = 3
_NO_PRICE = "The price or the usage is unknown, so nothing shows whether Foveal saved money."
_KINDS = {"user": "You", "reply": "Model", "call": "Call", "result": "Result", "media": "File", "prompt": "System"}
_KINDS |= {"system": "Client", "notice": "Client"}
_FAILURES = {
    "401": "the provider refused the key (401)",
    "429": "the provider's rate limit was reached (429)",
    "502": "the provider could not be reached (502)",
    "504": "the provider did not answer in time (504)",
    "529": "the provider is overloaded (529)",
    INTERRUPTED: "no reply came",
    UNUSABLE: "the reply was cut off, or was no summary",
    FAILED_REPLY: "the reply ended in an error",
}
_LABEL = 120  # Characters.


def status(totals: Totals, entries: Sequence[BoardEntry]) -> str:
    """The main conversation's window, and the whole run's money."""
    parts = []
    if entries:
        main = entries[0]
        size = compact(main.points[-1].whole if main.is_observed else main.points[-1].tokens) if main.points else "0"
        if main.is_observed:
            parts.append(f"{size} {'held out' if main.is_held_out else 'observed'}")
        else:
            parts += [f"{size}/{compact(main.account.budget)}", plural(main.cut_count, "cut")]
    if totals.net.without_foveal:
        parts.append(f"{money(_paid(totals.net, totals.observing))}{'+' * bool(totals.net.unpriced)}")
        parts.append(_change(totals.net, totals.observing))
    if totals.failures:
        parts.append(f"{totals.failures.total():,} failed ({', '.join(totals.failures)})")
    if uncurated := totals.uncurated.total():
        parts.append(f"{uncurated:,} uncurated")
    return f"Foveal {' · '.join(parts) or 'is waiting for a call'}"


def _paid(amounts: Net, observing: bool) -> float:
    return amounts.without_foveal if observing else amounts.with_foveal


def _change(amounts: Net, observing: bool) -> str:
    """`saved $0.90 (22%)`, or `cost $0.05 more (6%)`."""
    saved = amounts.without_foveal - amounts.with_foveal
    gap, share = money(abs(saved)), percent(abs(saved) / amounts.without_foveal)
    if saved < 0:
        return f"{'would cost' if observing else 'cost'} {gap} more ({share})"
    return f"{'would save' if observing else 'saved'} {gap} ({share})"


def _verdict(totals: Totals) -> str:
    """Empty until a call has been answered."""
    amounts = totals.net
    if not amounts.without_foveal:
        return _NO_PRICE if amounts.unpriced else ""
    bill = net(amounts.with_foveal, amounts.without_foveal)
    if totals.observing:
        line = f"With Foveal the bill would have been about {bill}, before any recalls."
    elif amounts.with_foveal > amounts.without_foveal:
        line = f"Foveal raised the bill: {bill} than without it."
    else:
        line = f"Billed {bill} than without Foveal."
    left_out = [plural(amounts.unpriced, "call") + " of unknown cost"] * bool(amounts.unpriced)
    left_out += ["the holdout"] * bool(totals.held_out)
    return f"{line} That leaves out {' and '.join(left_out)}." if left_out else line


def _warnings(totals: Totals) -> Iterator[str]:
    for cause, calls in totals.failures.most_common():
        yield f"{plural(calls, 'call')} failed {f'with status {cause}' if cause.isdecimal() else 'in mid-reply'}."
    for reason, calls in totals.uncurated.items():
        yield f"{plural(calls, 'call')} went out uncurated: {reason}."
    overgrown = [*totals.overgrown.values()]
    for each in overgrown[:_MOST_OVERGROWN]:
        yield (
            f"A conversation has grown to {each.tokens:,} tokens, and its model's window is {each.window:,}. "
            "Resume it through Foveal, or have the agent compact it there first: without Foveal it will not fit."
        )
    if more := len(overgrown[_MOST_OVERGROWN:]):
        yield f"The same goes for {more:,} more."


def summary(totals: Totals) -> str:
    """For the terminal, on exit."""
    if not (totals.calls or totals.uncurated or totals.failures):
        return "No call to a model came through the proxy."
    events = {"calls": totals.calls, "failed": totals.failures.total(), "held out": totals.held_out}
    events |= {"cuts": totals.cuts, "recalls": totals.recalls, "faults": totals.faults}
    events |= {f"{purpose} calls": count for purpose, count in totals.side_calls.items()}
    events |= {f"recovered ({kind})": count for kind, count in totals.recoveries.items()}
    lines, usage = [", ".join(f"{name}: {n:,}" for name, n in events.items() if n).capitalize()], totals.usage
    if totals.original:
        verb = "Foveal would have sent" if totals.observing else "Sent"
        lines.append(f"{verb} {totals.curated:,} input tokens in place of {totals.original:,}.")
    if usage.input:
        cached = f"{usage.cache_read / usage.input:.0%} read from the cache"
        lines.append(f"The provider counted {usage.input:,} in, {cached}, and {usage.output:,} out.")
    return "\n".join(filter(None, (*lines, _verdict(totals), " ".join(totals.net.assumptions), *_warnings(totals))))


@cache
def page() -> str:
    return render_page("live/live.html", scripts=("live/live.js",))


def text(whole: str) -> str:
    return safe(whole)


def state(totals: Totals, entries: Sequence[BoardEntry], shown: BoardEntry | None, cut: int) -> Json:
    """With the details of one conversation, and of its cut at that call or else of the one in use."""
    every = sorted(entries, key=lambda each: each.number)
    return {
        "verdict": _verdict(totals) or "Waiting for the first reply.",
        "assumptions": safe(" ".join(totals.net.assumptions)),
        "warnings": [safe(line) for line in _warnings(totals)],
        "conversations": [{"id": each.id, "name": _name(each)} for each in every],
        "shown": shown and _details(shown, cut),
    }


def _name(entry: BoardEntry) -> str:
    tags = {"sub-agent": entry.identity.agent, "no tools": not entry.has_tools, "held out": entry.is_held_out}
    parts = [one_line(entry.title, 60) or "No text", *filter(tags.get, tags), entry.account.model]
    return one_line(f"{entry.number}. {' · '.join(parts)}")


def _details(entry: BoardEntry, chosen: int) -> Json:
    cuts, handover, density = [*reversed(entry.cuts)], entry.handover, entry.density
    in_use = next((each for each in cuts if handover and each.handover == handover), None)
    cut = next((each for each in cuts if each.call == chosen), in_use or next(iter(cuts), None))
    pins = [_pin(f"s{at}", pin) | {"size": "from settings"} for at, pin in enumerate(entry.common_pins)]
    return {
        "number": entry.number,
        "id": entry.id,
        "matters": entry.matters,
        "note": _note(entry),
        "failure": (error := entry.points[-1].error) and f"The last call failed: {_why(error)}.",
        "steerable": not entry.is_observed,
        "wants_a_cut": entry.wants_a_cut,
        "figures": _figures(entry),
        "budget": entry.account.budget,
        "points": [[each.number, each.tokens, each.whole, each.is_cut, bool(each.error)] for each in entry.points],
        "cuts": [{"id": str(each.call), "name": _headline(each) + " (in use)" * (each is in_use)} for each in cuts],
        "in_use": in_use and str(in_use.call),
        "cut": cut and _cut(cut, density, is_in_use=cut is in_use),
        "rows": [_row(row, density) for row in entry.rows],
        "pins": pins + [_pin(number, pin) | {"order": {"unpin": number}} for pin, number in entry.pins.items()],
        "summaries": [_summary(each) for each in entry.summaries],
        "recalls": [_event(each.call, each.at, each.text) for each in entry.recalls],
        "failures": [_event(p.number, p.at, _why(p.error).capitalize()) for p in entry.points if p.error],
    }


def _note(entry: BoardEntry) -> str:
    if entry.is_held_out:
        return "This conversation is in the holdout, and goes out unchanged."
    if entry.is_observed:
        return "Foveal is only observing. This is what it would have done."
    if entry.has_new_pins:
        return "Your change of pins goes with the next call."
    if entry.has_lost_pins:
        return (
            "Its pins were left out. The agent sends no session id, and its history did not prove them to be its own."
        )
    excess = entry.account.excess
    return f"What cannot be cut is {excess:,} tokens over the budget." if excess else ""


def _figures(entry: BoardEntry) -> list[list[str]]:
    """A name, a figure, a remark and a tone for each."""
    net, last, budget, is_observed = entry.net, entry.points[-1], entry.account.budget, entry.is_observed
    bill = ["Billed", NO_FIGURE, "no known price" * bool(net.unpriced), ""]
    if net.without_foveal:
        remark = f"Foveal {_change(net, is_observed)}"
        tone = "warn" if net.with_foveal > net.without_foveal else "good"
        bill = ["Billed", money(_paid(net, is_observed)), remark, tone]
    return [
        ["In view", compact(last.tokens), f"of a budget of {compact(budget)}" * bool(budget), ""],
        ["Whole history", compact(last.whole), "tokens that the agent holds", ""],
        ["Cuts", f"{entry.cut_count:,}", f"{plural(entry.calls, 'call')} through this proxy", ""],
        bill,
    ]


def _headline(cut: PastCut) -> str:
    if not cut.sizes:
        return f"Found at call {cut.call}"
    return f"Call {cut.call}: {compact(cut.sizes[0])} to {compact(cut.sizes[1])}, because {cut.reason}"


def _cut(cut: PastCut, density: float, *, is_in_use: bool) -> Json:
    messages = plural(len({row.index for row in cut.left}), "message")
    return {
        "id": str(cut.call),
        "heading": f"What left: {messages}" if cut.sizes else "This proxy did not see what left",
        "left": [_row(row, density) for row in cut.left],
        "title": "The handover in use" if is_in_use else "The handover, no longer in use",
        "ledger": safe("\n\n".join(row.text for row in cut.handover)) or "Nothing was put in its place.",
    }


def _row(row: Row, density: float) -> Json:
    """Its text is fetched when it is opened."""
    return {
        "id": row.id,
        "kind": _KINDS.get(row.kind, "Foveal"),
        "label": _label(row.caption or row.text),
        "size": compact(density * row.tokens)
        + (f" of {compact(density * row.shortened_from)}" if row.shortened_from else ""),
        "order": row.segment and {"pin_row": row.id},
    }


def _pin(number: object, pin: Pin) -> Json:
    text = pin.text or f"The results of {pin.tool}"
    return {"id": f"{number} {hash(pin)}", "label": _label(text), "text": safe(text)}


def _event(call: int, at: float, text: str) -> Json:
    clock = time.strftime("%H:%M:%S", time.localtime(at))
    return {
        "id": f"{at} {hash(text)}",
        "kind": f"Call {call}",
        "label": _label(text),
        "size": clock,
        "text": safe(text),
    }


def _summary(summary: ExtraCall) -> Json:
    event = _event(summary.call, summary.at, f"It failed: {_why(summary.error)}." if summary.error else summary.text)
    cost = "no known price" if summary.dollars is None else money(summary.dollars)
    return event | {"size": f"asked at {event['size']} · {cost}"}


def _why(error: str) -> str:
    return _FAILURES.get(error) or (f"the provider answered {error}" if error.isdecimal() else one_line(error))


def _label(text: str) -> str:
    return one_line(text.lstrip()[: 2 * _LABEL], _LABEL)
