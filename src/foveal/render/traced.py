"""What Foveal did, by its own traces, and how the conversations that it curated compare with a holdout."""

from collections.abc import Iterator

from foveal.measure.report.holdout import FEWEST, Contrast, Holdout
from foveal.measure.report.values import SentInput, Traced
from foveal.render.blocks import Column, DataTable, Heading, Panel, Styled, TableRow
from foveal.render.text import NO_FIGURE, call_numbers, compact, money, net, one_line, percent, plural

_LABELS = {"dollars": "Money", "calls": "Calls", "rereads": "Files read again", "failed_edits": "Failed edits"}


def traced_panel(traced: Traced, *, with_calls: bool) -> Panel:
    """A cut's call numbers mean something only within one log."""
    rows = [
        TableRow([label, Styled(one_line(text, 600), "soft")]) for label, text in _lines(traced, with_calls) if text
    ]
    return Panel([Heading("What Foveal did"), DataTable(["", Column(words=True)], rows)], "traced")


def _lines(traced: Traced, with_calls: bool) -> Iterator[tuple[str, str]]:
    if traced.curated:
        yield "Sent", _tokens(traced.curated)
        yield "With Foveal", _dollars(traced.curated)
    if traced.observed:
        yield "Would send", _tokens(traced.observed)
        yield "Would cost", _dollars(traced.observed, ", before any recalls")
    assumed = (line for sent in (traced.curated, traced.observed) if sent for line in sent.assumptions)
    yield "Assuming", " ".join(dict.fromkeys(assumed))
    if traced.holdout:
        yield from _compared(traced.holdout)
    for cut in traced.cuts:
        yield f"Cut ×{len(cut.calls):,}", f"{cut.reason} ({call_numbers(cut.calls)})" if with_calls else cut.reason
    back = {
        f"{plural(traced.recalls, 'recall')} by the model": traced.recalls,
        f"{compact(traced.brought_back)} tokens unasked": traced.brought_back,
    }
    yield "Brought back", ", ".join(text for text, count in back.items() if count)
    if traced.summary_tokens:
        yield "Summaries", f"{compact(traced.summary_tokens)} tokens, counted under “With Foveal”"
    if traced.warmings:
        yield "Kept warm", f"with {plural(traced.warmings, 'request')}"
    failed = ", ".join(f"{count:,} {cause}" for cause, count in traced.errors.items())
    yield "No reply", f"{failed}; Foveal retried {traced.retried:,}" if traced.retried else failed
    if traced.faults:
        yield "Faults", f"in Foveal or its store, on {plural(traced.faults, 'call')}"
    yield "SDK's own count", ", ".join(f"{name} {compact(tokens)}" for name, tokens in traced.snapshot.items())


def _tokens(sent: SentInput) -> str:
    share = 1 - sent.tokens / sent.original_tokens
    change = f"{percent(abs(share))} {'fewer' if share >= 0 else 'more'}"
    return f"≈{compact(sent.tokens)} tokens in place of ≈{compact(sent.original_tokens)}: {change}"


def _dollars(sent: SentInput, caveat: str = "") -> str:
    if sent.dollars is None or not sent.original_dollars:
        return ""
    return f"≈{net(sent.dollars, sent.original_dollars)}{caveat}"


def _compared(holdout: Holdout) -> Iterator[tuple[str, str]]:
    groups = f"{plural(holdout.curated, 'conversation')} with Foveal against {holdout.holdout:,} without"
    groups += f", leaving out {holdout.mixed:,} that changed group" * bool(holdout.mixed)
    if min(holdout.curated, holdout.holdout) < FEWEST:
        yield "Holdout", f"{groups}. That is too few to tell: each group needs {FEWEST}."
        return
    yield "Holdout", f"{groups}. For each request, with 95% intervals for the difference:"
    yield from ((_LABELS[each.measure], _contrast(each)) for each in holdout.contrasts)


def _contrast(contrast: Contrast) -> str:
    def written(amount: float | None) -> str:
        return NO_FIGURE if amount is None else money(amount) if contrast.measure == "dollars" else f"{amount:,.2f}"

    both = f"{written(contrast.curated)} against {written(contrast.holdout)}"
    if not contrast.interval:
        return f"{both}: too few have a known price to tell"
    if not (contrast.curated or contrast.holdout):
        return "none in either group"
    low, high = contrast.interval
    verdict = f"{'higher' if low > 0 else 'lower'} with Foveal" if contrast.differs else "no difference shown"
    return f"{both}: {verdict} ({written(low)} to {written(high)})"
