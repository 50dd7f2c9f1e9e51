"""A report on one terminal screen."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from foveal.measure.report.pieces import Bucket
from foveal.measure.report.values import Bill, Finding, LogRow, Looked, Overview, Report, TextSearch
from foveal.measure.report.values import Group as BillGroup
from foveal.render.replay.terminal import verdict
from foveal.render.report import words
from foveal.render.terminal import ACCENT, lines, stacked, title, unbroken
from foveal.render.text import compact, money, one_line, percent, plural, safe, sparkline

_COLOURS: dict[Bucket, str] = {
    "unlogged": "grey58",
    "system": "light_slate_grey",
    "instructions": "medium_purple",
    "tools": "hot_pink3",
    "summary": "indian_red",
    "history": "tan",
    "user": "orange3",
    "assistant": "dark_cyan",
    "reasoning": "dark_sea_green",
    "arguments": "sky_blue3",
    "results": "cornflower_blue",
    "media": "light_salmon3",
}
_IN_FULL, _BAR, _ROWS, _PLACES, _CHART = 3, 12, 10, 5, 24


def screen(report: Report | Overview, width: int) -> Group:
    blocks = _report(report, width) if isinstance(report, Report) else _overview(report)
    return stacked(title(report.name, one_line(words.lead(report), 300)), *blocks)


def _report(report: Report, width: int) -> Iterator[Iterable[RenderableType]]:
    if report.search:
        yield [_trend(report, width), *_search(report.search, report.last_call)]
        return
    yield [_figures(report), *_models(report.bill)]
    yield verdict(report.saving)
    yield from (_groups(*table, report.bill) for table in words.tables(report))
    yield [_trend(report, width), _window(report)]
    yield _tools(report)
    yield _done(report)
    yield _findings(report.findings)
    yield [_health(report)]
    yield lines(report.notes)


def _overview(overview: Overview) -> Iterator[Iterable[RenderableType]]:
    if any(log.search for log in overview.logs):
        yield _searches(overview.logs)
    else:
        yield [_figures(overview), *_models(overview.bill)]
        yield verdict(overview.saving)
        yield from (_groups(*table, overview.bill) for table in words.tables(overview))
        if overview.logs:
            yield [_all_input(overview.bill)]
            yield _done(overview)
            yield _findings(overview.findings)
            yield _logs(overview.logs)
    yield _looked(overview.looked)
    yield [*_unread(overview), *lines(overview.notes)]


def _figures(report: Report | Overview) -> Table:
    figures = words.figures(report)
    grid = Table.grid(padding=(0, 3))
    grid.add_row(*(Text(figure.label, "dim") for figure in figures))
    grid.add_row(*(Text(figure.value, "bold") for figure in figures))
    grid.add_row(*(Text(figure.note, "dim") for figure in figures))
    return grid


def _models(bill: Bill) -> Iterator[Text]:
    if len(bill.by_model) > 1:
        for spend in bill.by_model[:_IN_FULL]:
            price = "no price" if spend.dollars is None else money(spend.dollars)
            yield _line((f"{price:>8}  {spend.model or 'not named'}, {plural(spend.calls, 'call')}", "dim"))
        yield from _more(len(bill.by_model), "model", _IN_FULL)


def _groups(by: str, groups: Sequence[BillGroup], whole: Bill) -> Iterator[Text]:
    """The name comes last and is never shortened, so that it can be copied."""
    most = max(words.size(group.bill, whole) for group in groups) or 1
    yield Text(f"{'Cost':>10} {'Calls':>7} {'Tokens in':>9}  {'':{_CHART}}  By {by}", "dim")
    for group in groups:
        bill = group.bill
        row = unbroken(f"{words.dollars(bill):>10} {bill.calls:>7,} {compact(bill.input_tokens):>9}  ")
        row.append(_bar(words.size(bill, whole) / most, _CHART).ljust(_CHART), ACCENT)
        yield row.append(f"  {words.group_name(group)}", "" if group.name else "dim")


def _looked(looked: Sequence[Looked]) -> Iterator[Text]:
    for each in sorted(looked, key=lambda each: not each.files):
        found = plural(each.files, "file") if each.files else "nothing"
        yield unbroken(
            f"Looked for {each.client}: {found} in {one_line(each.path, 1_000)}", "" if each.files else "dim"
        )


def _trend(report: Report, width: int) -> Text:
    agent = report.call(report.last_call).agent
    sizes = [call.input_tokens for call in report.calls if call.agent == agent]
    cuts, breaks = sum(bool(call.cut) for call in report.calls), sum(bool(call.cache_break) for call in report.calls)
    marks = plural(cuts, "cut") + ("" if report.bill.estimated else f", {plural(breaks, 'cache break')}")
    curve = sparkline(sizes, max(8, min(width, 110) - len(marks) - 10))
    return _line(("Window  ", "bold"), (curve, ACCENT), (f"  {marks}", "dim"))


def _window(report: Report) -> Table:
    call, bill = report.call(report.largest_call), report.bill
    table = _table(f"Largest: call {call.number}", "", "exact" if call.buckets_exact else "≈ tokens", "all calls", "")
    for bucket, tokens in _largest_first(call.buckets):
        size = f"{tokens:,}" if call.buckets_exact else compact(tokens)
        overall = percent(bill.buckets[bucket] / bill.input_tokens)
        table.add_row(
            *_bucket(bucket, tokens / call.input_tokens), size, overall, _by_tool(bucket, call.results_by_tool)
        )
    free = f"{compact(call.free_tokens or 0)} free of {compact(call.window)}" if call.window else "window unknown"
    total = "Estimated input" if call.estimated and not call.buckets_exact else "Whole input"
    table.add_row(Text(total, "bold"), "", Text(f"{call.input_tokens:,}", "bold"), "", Text(free, "dim"))
    return table


def _all_input(bill: Bill) -> Table:
    table = _table("All input", "", "≈ tokens", "share", "")
    for bucket, tokens in _largest_first(bill.buckets):
        share = tokens / bill.input_tokens
        table.add_row(*_bucket(bucket, share), compact(tokens), percent(share), _by_tool(bucket, bill.results_by_tool))
    return table


def _bucket(bucket: Bucket, share: float) -> tuple[Text, Text]:
    return Text(words.BUCKET_NAMES[bucket]), Text(_bar(share, _BAR), _COLOURS[bucket])


def _bar(share: float, width: int) -> str:
    eighths = max(1, round(share * width * 8))
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()


def _by_tool(bucket: Bucket, results: Mapping[str, int]) -> Text:
    ranked = Counter(results).most_common(3) if bucket == "results" else []
    return _line((", ".join(f"{tool} {compact(tokens)}" for tool, tokens in ranked), "dim"))


def _tools(report: Report) -> Iterator[Text]:
    if exact := {row.tool: row.definition_tokens or 0 for row in report.tools if row.definition_exact}:
        costs = ", ".join(f"{tool} {tokens:,}" for tool, tokens in Counter(exact).most_common())
        yield _line(("Each tool adds  ", "bold"), (costs, ""))


def _done(report: Report | Overview) -> Iterator[Table]:
    if done := words.done(report):
        grid = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
        grid.add_row(Text("Foveal", "bold"))
        for label, text in done:
            grid.add_row(Text(label), Text(one_line(text, 600), "dim"))
        yield grid


def _findings(findings: Sequence[Finding]) -> Iterator[RenderableType]:
    findings = [each for each in findings if each.kind != "foveal"]  # The saving has a line of its own.
    yield _line(("Findings", "bold"), ("  by estimated cost; they can overlap" if findings else "  none", "dim"))
    yield _ranked(findings)


def _ranked(findings: Sequence[Finding]) -> Table:
    grid = Table.grid(Column(justify="right", no_wrap=True), Column(ratio=1), padding=(0, 2), expand=True)
    for rank, finding in enumerate(findings):
        count = f"  ×{len(finding.evidence):,}" * (len(finding.evidence) > 1)
        grid.add_row(Text(words.cost(finding.cost), "bold"), _line((finding.title, ""), (count, "dim")))
        if rank < _IN_FULL:
            first = finding.evidence[0]
            parts = (first.name, words.calls(first.calls), words.evidence(first), first.quote)
            shown = " · ".join(filter(None, parts))
            grid.add_row("", _line((shown, "dim")) if first.quote else Text(one_line(shown, 300), "dim"))
            grid.add_row("", Text(finding.remedy, "green"))
    return grid


def _health(report: Report) -> Table:
    grid = Table.grid(Column(no_wrap=True), Column(justify="right", no_wrap=True), Column(), padding=(0, 2))
    grid.add_row(Text("Health", "bold"))
    for signal in report.health:
        reading = Text(signal.reading, "yellow" if signal.warning else "dim")
        grid.add_row(words.SIGNAL_NAMES[signal.kind], words.signal_value(signal), reading)
    if proxy := report.proxy:
        both = f"{percent(proxy.recall)}, {percent(proxy.precision)}"
        grid.add_row("Recall, precision", both, Text(words.proxy(proxy), "dim"))
    return grid


def _search(search: TextSearch, last_call: int) -> Iterator[Text]:
    yield from (Text(), _line((f"“{search.text}”" if search.text else "The text", "bold")))
    yield from map(Text, words.search_verdict(search, last_call))
    for sighting in search.sightings[:_PLACES]:
        where = ", ".join(filter(None, (words.BUCKET_NAMES[sighting.bucket], sighting.tool)))
        yield from (Text(), _line((f"From call {sighting.first_call}  ", "bold"), (where, "dim")))
        yield Text(one_line(sighting.quote))
    yield from _more(len(search.sightings), "place", _PLACES)


def _searches(logs: Sequence[LogRow]) -> Iterator[Text]:
    found = [(words.place(log), log.search) for log in logs if log.search and log.search.in_view]
    yield Text(f"In view in {len(found):,} of {plural(len(logs), 'log')}", "bold")
    for name, search in found:
        left = f", left at {words.calls([each.calls[0] for each in search.left])}" if search.left else ""
        yield unbroken(name).append(f"  {words.calls(search.in_view)}{left}", "dim")


def _logs(logs: Sequence[LogRow]) -> Iterator[RenderableType]:
    yield Text(f"{'Cost':>10} {'Calls':>7} {'Tokens in':>9}  Dearest logs", "dim")
    for log in logs[:_ROWS]:
        figures = f"{words.dollars(log.bill):>10} {log.bill.calls:>7,} {compact(log.bill.input_tokens):>9}  "
        about = " · ".join(filter(None, (words.date(log.time), words.project(log), one_line(log.quote))))
        yield from [_line((figures, ""), (about, ""))] if about else ()
        yield (
            unbroken(f"{' ' * len(figures)}{words.place(log)}", "dim")
            if about
            else unbroken(figures + words.place(log))
        )
    yield from _more(len(logs), "log")


def _unread(overview: Overview) -> Iterator[Text]:
    failed = [file for file in overview.unread if not file.harmless]
    for file in failed[:_ROWS]:
        yield unbroken("").append("Not read  ", "yellow").append(one_line(file.text or file.name, 400))
    yield from _more(len(failed), "unread file")
    if passed := len(overview.unread) - len(failed):
        yield Text(f"Passed over {plural(passed, 'file')} with no conversation, or no call that another lacks.", "dim")


def _more(count: int, noun: str, shown: int = _ROWS) -> Iterator[Text]:
    if count > shown:
        yield Text(f"{plural(count - shown, f'more {noun}')} in --html and --json.", "dim")


def _table(*headings: str) -> Table:
    """A name, a bar, two figures and a remark. The remark gives way when the screen is narrow."""
    name, bar, *figures, remark = headings
    columns = (
        Column(name, no_wrap=True),
        Column(bar, no_wrap=True),
        *(Column(heading, justify="right", no_wrap=True) for heading in figures),
        Column(remark, ratio=1),
    )
    return Table(*columns, box=None, pad_edge=False, expand=True, header_style="dim")


def _largest_first(buckets: Mapping[Bucket, int]) -> list[tuple[Bucket, int]]:
    return (+Counter(buckets)).most_common()


def _line(*spans: tuple[str, str]) -> Text:
    """One line, clipped to the screen. Text from a log goes through here."""
    shown = ((safe(text).replace("\n", " ").replace("\t", " "), style) for text, style in spans)
    return Text.assemble(*shown, no_wrap=True, overflow="ellipsis")
