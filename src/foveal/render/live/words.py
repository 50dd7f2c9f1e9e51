"""The run in words. A saving is always money, net of everything that Foveal spent."""

from collections.abc import Iterator

from foveal.connect.proxy.live.routes import Scene
from foveal.connect.tally import Totals
from foveal.meter.net import Net
from foveal.render.text import compact, money, net, percent, plural

_MOST_OVERGROWN = 3
_NO_FIGURE = "The price or the usage is unknown, so nothing shows whether Foveal saved money."


def status(scene: Scene) -> str:
    """The main conversation's window, and the whole run's money."""
    totals, parts = scene.totals, []
    if scene.conversations:
        main = scene.conversations[0]
        size = compact(main.points[-1].whole if main.is_observed else main.points[-1].tokens) if main.points else "0"
        if main.is_observed:
            parts.append(f"{size} {'held out' if main.is_held_out else 'observed'}")
        else:
            parts += [f"{size}/{compact(main.account.budget)}", plural(main.cut_count, "cut")]
    if totals.net.without_foveal:
        parts.append(f"{money(paid(totals.net, totals.observing))}{'+' * bool(totals.net.unpriced)}")
        parts.append(change(totals.net, totals.observing))
    if totals.failures:
        parts.append(f"{sum(totals.failures.values()):,} failed ({', '.join(totals.failures)})")
    if uncurated := sum(totals.uncurated.values()):
        parts.append(f"{uncurated:,} uncurated")
    return f"Foveal {' · '.join(parts) or 'is waiting for a call'}"


def paid(amounts: Net, observing: bool) -> float:
    return amounts.without_foveal if observing else amounts.with_foveal


def change(amounts: Net, observing: bool) -> str:
    """`saved $0.90 (22%)`, or `cost $0.05 more (6%)`."""
    saved = amounts.without_foveal - amounts.with_foveal
    gap, share = money(abs(saved)), percent(abs(saved) / amounts.without_foveal)
    if saved < 0:
        return f"{'would cost' if observing else 'cost'} {gap} more ({share})"
    return f"{'would save' if observing else 'saved'} {gap} ({share})"


def verdict(totals: Totals) -> str:
    """Empty until a call has been answered."""
    amounts = totals.net
    if not amounts.without_foveal:
        return _NO_FIGURE if amounts.unpriced else ""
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


def assumptions(totals: Totals) -> str:
    return " ".join(totals.net.assumptions)


def warnings(totals: Totals) -> Iterator[str]:
    for cause, calls in totals.failures.items():
        yield f"{plural(calls, 'call')} failed {f'with status {cause}' if cause.isdecimal() else 'in mid-reply'}."
    for reason, calls in totals.uncurated.items():
        yield f"{plural(calls, 'call')} went out uncurated: {reason}."
    for each in totals.overgrown[:_MOST_OVERGROWN]:
        yield (
            f"A conversation has grown to {each.tokens:,} tokens, and its model's window is {each.window:,}. "
            "Resume it through Foveal, or have the agent compact it there first: without Foveal it will not fit."
        )
    if more := len(totals.overgrown[_MOST_OVERGROWN:]):
        yield f"The same goes for {more:,} more."


def summary(totals: Totals) -> str:
    """For the terminal, on exit."""
    if not (totals.calls or totals.uncurated or totals.failures):
        return "No call to a model came through the proxy."
    events = {"calls": totals.calls, "failed": sum(totals.failures.values()), "held out": totals.held_out}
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
    return "\n".join(filter(None, (*lines, verdict(totals), assumptions(totals), *warnings(totals))))
