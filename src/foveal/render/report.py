"""What `foveal report` shows, of one log or of many."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from foveal.logs.recording import day_of
from foveal.measure.replay.values import Cost
from foveal.measure.report.calls import project_name, zone_at
from foveal.measure.report.values import DATES, Bill, CallRow, LogRow, Overview, Report, ReportFinding, TextSearch
from foveal.render.blocks import (
    PAGE_ONLY,
    Bar,
    Block,
    Blocks,
    Column,
    DataTable,
    Document,
    Fold,
    Heading,
    Headline,
    Headlines,
    Inline,
    NewLine,
    Only,
    Panel,
    Paragraph,
    Styled,
    TableRow,
    listed,
)
from foveal.render.saving import verdict_blocks
from foveal.render.text import (
    NO_FIGURE,
    call_numbers,
    compact,
    dotted,
    money,
    one_line,
    pasteable,
    percent,
    plural,
    sparkline,
    times,
)
from foveal.render.traced import traced_panel
from foveal.render.window import BUCKET_NAMES, explorer

_SIGNALS = {"growth": "Tokens per turn", "summary": "Summary's share", "refetching": "Fetched again"}
_WORDS = Column(words=True)
_FIGURES = ("Cost", "Calls", "Tokens in")
_HEADLINES, _CURVE = 4, 46  # As many figures and characters as fit a narrow terminal.
_IN_FULL, _ROWS, _PLACES, _EVIDENCE = 3, 10, 5, 200


def report_document(report: Report | Overview, *, for_page: bool = False) -> Document:
    """Only `for_page` has the chart of the window, which takes long to prepare."""
    found, rest = _one_log(report, for_page) if isinstance(report, Report) else _many_logs(report, for_page)
    blocks = [*_opening(report), *rest]
    if found:  # On the terminal, the answer to --find stands alone.
        blocks = [found, Only("page", blocks)]
    blocks += _files(report) if isinstance(report, Overview) else ()
    blocks.append(Only("page", [Paragraph("≈ marks an estimate.", "soft")]))
    hint = "--html FILE shows all the evidence."
    return Document("report", report.name, _lead(report), blocks, report.notes, hint=hint)


def _one_log(report: Report, for_page: bool) -> tuple[Panel | None, Blocks]:
    largest = report.call(report.largest_call)
    return _search(report, report.search) if report.search else None, [
        Only("terminal", [Panel([_trend(report), _buckets(report.bill, largest)])]),
        explorer([report], report.bill) if for_page else None,
        traced_panel(report.traced, with_calls=True) if report.traced else None,
        Panel(_findings("What to change", report.findings), "findings"),
        _health(report),
        Only("page", [_bill(report.bill)]),
        _tools(report),
    ]


def _many_logs(overview: Overview, for_page: bool) -> tuple[Panel | None, Blocks]:
    logs = overview.logs
    if not logs:
        return None, []
    places = {log.name: f"log-{at}" for at, log in enumerate(logs, 1)}
    title = f"What to change, across all {len(logs):,} logs" if len(logs) > 1 else "What to change"
    around = [_opened(log, places[log.name]) for log in logs if for_page]
    return _searches(logs, places), [
        _logs(logs, places),
        explorer([log.detail for log in logs], overview.bill, around) if for_page else None,
        traced_panel(overview.traced, with_calls=False) if overview.traced else None,
        Panel(_findings(title, overview.findings, places), "findings"),
        _bill(overview.bill),
    ]


def _lead(report: Report | Overview) -> str:
    models = [spend.model for spend in report.bill.by_model if spend.model]
    named = ", ".join(models) if len(models) < 3 else plural(len(models), "model")
    calls = plural(report.bill.calls, "call")
    if isinstance(report, Overview):
        return dotted(report.period, plural(len(report.logs), "log"), calls, named)
    main = report.call(report.last_call).agent
    if report.conversations > 1:
        calls += f" in {report.conversations:,} conversations"
    if delegated := sum(call.agent != main for call in report.calls):
        calls += f", {delegated:,} by sub-agents"
    return dotted(report.period, report.histories[0].source, calls, named)


def _opening(report: Report | Overview) -> Iterator[Block]:
    yield Panel([Headlines(list(_headlines(report))[:_HEADLINES])])
    if len(report.bill.by_model) > 1:
        yield Only("terminal", [Panel([_models(report.bill)])])
    if report.saving:
        yield Panel(verdict_blocks(report.saving), "saving")
    yield from _groups(report)


def _headlines(report: Report | Overview) -> Iterator[Headline]:
    bill, about = report.bill, "≈" * report.bill.estimated
    read, written = bill.cache_read_tokens, bill.cache_write_tokens
    yield Headline("Cost", _dollars(bill), _price_note(bill))
    yield Headline("Tokens in", about + compact(bill.input_tokens), f"{about}{compact(bill.output_tokens)} out")
    if read or not bill.estimated:
        note = f"{compact(read)} read, {compact(written)} written" if read or written else "none reported"
        yield Headline("From cache", percent(read / (bill.input_tokens or 1)), note)
    if isinstance(report, Overview):
        yield Headline("Largest prompt", compact(max((log.largest_prompt for log in report.logs), default=0)))
        return
    last, largest = report.call(report.last_call), report.call(report.largest_call)
    if report.times_paid:
        what = f"the last prompt ({about}{compact(last.input_tokens)})"
        paid = times(report.times_paid, int(report.times_paid < 10))
        yield Headline("Paid for", paid, what if report.conversations == 1 else "each last prompt")
    share = f"{percent(largest.input_tokens / largest.window)} of the window" if largest.window else ""
    yield Headline("Largest prompt", about + compact(largest.input_tokens), share)


def _dollars(bill: Bill) -> str:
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


def _figures(bill: Bill) -> list[Inline]:
    return [Styled(_dollars(bill), "strong"), f"{bill.calls:,}", "≈" * bill.estimated + compact(bill.input_tokens)]


def _groups(report: Report | Overview) -> Iterator[Panel]:
    """A table for each `--by`. Its names are as `--since` or `--only` takes them back."""

    def size(bill: Bill) -> float:
        return bill.known_dollars if report.bill.known_dollars else bill.input_tokens

    for by, each in groupby(report.groups, lambda group: group.by):
        groups, rows = list(each), []
        most = max(size(group.bill) for group in groups) or 1
        for group in groups:
            bill, name = group.bill, Styled(pasteable(group.name), kind="" if by in DATES else "copy")
            name = name if group.name else Styled("not in the log", "soft")
            more = percent(bill.cache_read_tokens / (bill.input_tokens or 1)), compact(bill.output_tokens)
            rows.append(TableRow([name, *_figures(bill), *more, Bar(size(bill) / most, width=24)]))
        zone = f" ({zone_at(None)})" if by in DATES and not report.period else ""  # A period names its own.
        table = DataTable([f"By {by}{zone}", *_FIGURES, *_on_page("From cache", "Tokens out"), ""], rows)
        yield Panel([Only("page", [Heading(f"The bill by {by}")]), table])


def _bill(bill: Bill) -> Panel:
    note = Paragraph("Every call sends the whole window again, so what arrives early is paid for many times.", "soft")
    return Panel([Only("page", [Heading("The bill"), note]), _buckets(bill), Only("page", [_models(bill)])], "bill")


def _buckets(bill: Bill, call: CallRow | None = None) -> DataTable:
    """What filled one call, or else all of them, with each kind's share of all the input."""
    shown, is_exact, rows = call or bill, call and call.buckets_exact, []
    tools = ", ".join(f"{tool} {compact(tokens)}" for tool, tokens in Counter(shown.results_by_tool).most_common(5))
    for bucket, tokens in (+Counter(shown.buckets)).most_common():
        figures = f"{tokens:,}" if is_exact else compact(tokens), percent(bill.buckets[bucket] / bill.input_tokens)
        remark = Styled(tools, "soft", "label") if bucket == "results" else None
        rows.append(TableRow([BUCKET_NAMES[bucket], Bar(tokens / shown.input_tokens, bucket), *figures, remark]))
    if not call:
        return DataTable(["All input", "", "≈ tokens", "share", _WORDS], rows)
    free = f"{compact(call.free_tokens or 0)} free of {compact(call.window)}" if call.window else "window unknown"
    total = Styled("Estimated input" if call.estimated and not is_exact else "Whole input", "strong")
    rows.append(TableRow([total, "", Styled(f"{call.input_tokens:,}", "strong"), "", Styled(free, "soft")]))
    return DataTable(
        [f"Largest: call {call.number}", "", "exact" if is_exact else "≈ tokens", "all calls", _WORDS], rows
    )


def _models(bill: Bill) -> DataTable:
    about, rows = "≈ " * bill.estimated, []
    for each in bill.by_model:
        counts = each.calls, each.input_tokens, each.cache_read_tokens, each.cache_write_tokens, each.output_tokens
        price = "no price" if each.dollars is None else money(each.dollars)
        rows.append(TableRow([one_line(each.model, 60) or "not named", price, *(f"{count:,}" for count in counts)]))
    tokens = _on_page(f"{about}Input", "Cache reads", "Cache writes", f"{about}Output")
    return DataTable(["Model", f"{about}Cost", "Calls", *tokens], rows, _IN_FULL, "model")


def _trend(report: Report) -> Paragraph:
    agent = report.call(report.last_call).agent
    curve = sparkline([call.input_tokens for call in report.calls if call.agent == agent], _CURVE)
    cuts, breaks = sum(bool(call.cut) for call in report.calls), sum(bool(call.cache_break) for call in report.calls)
    marks = plural(cuts, "cut") + ("" if report.bill.estimated else f", {plural(breaks, 'cache break')}")
    return Paragraph([Styled("Window  ", "strong"), Styled(curve, "accent"), Styled(f"  {marks}", "soft")])


def _tools(report: Report) -> Panel:
    def whole(count: int | None) -> str:
        return NO_FIGURE if count is None else f"{count:,}"

    rows = []
    for row in report.tools:
        is_estimate = row.definition_tokens is not None and not row.definition_exact
        sizes = "≈" * is_estimate + whole(row.definition_tokens), whole(row.argument_tokens), whole(row.result_tokens)
        rows.append(TableRow([one_line(row.tool, 60), whole(row.calls), whole(row.failures), *sizes]))
    note = "A definition is sent on every call. Arguments and results are counted once here, as they arrived."
    table = DataTable(["Tool", "Calls", "Failed", "Definition", "≈ Arguments", "≈ Results"], rows)
    exact = Counter({row.tool: row.definition_tokens or 0 for row in report.tools if row.definition_exact})
    costs = Styled(", ".join(f"{tool} {tokens:,}" for tool, tokens in exact.most_common()), kind="label")
    on_screen = [Paragraph([Styled("Each tool adds  ", "strong"), costs])] if exact else []
    on_page: Blocks = [Heading("Tools"), Paragraph(note, "soft"), table] if rows else []
    return Panel([Only("terminal", on_screen), Only("page", on_page)], "tools")


def _findings(title: str, findings: Sequence[ReportFinding], places: Mapping[str, str] = {}) -> Blocks:
    """`places` has the address of each log that the evidence may name."""
    rows = []
    for rank, finding in enumerate(each for each in findings if each.kind != "foveal"):  # That one is the verdict.
        first, count = finding.evidence[0], len(finding.evidence)
        lines: list[Inline] = [[Styled(finding.title, kind="label"), Styled(f"  ×{count:,}" * (count > 1), "soft")]]
        if rank < _IN_FULL:
            seen = dotted(first.name, call_numbers(first.calls), _named(first.tool, first.note), first.quote)
            lines += [NewLine(), Styled(one_line(seen, 300), "soft", "label" if first.quote else "")]
            lines += [NewLine(), Styled(finding.remedy, "good")]
        rows.append(TableRow([Styled(_cost(finding.cost), "strong"), lines]))
    folds = [_evidence(each, findings[0].cost, places, is_open=each is findings[0]) for each in findings]
    heading = Heading(title, "by estimated cost; they can overlap" if findings else "nothing was found")
    return [heading, Only("terminal", [DataTable(["", _WORDS], rows)]), *folds]


def _evidence(finding: ReportFinding, dearest: Cost, places: Mapping[str, str], *, is_open: bool) -> Fold:
    rows = []
    for each in finding.evidence[:_EVIDENCE]:
        address = "-".join(filter(None, [places.get(each.name), *(f"call-{number}" for number in each.calls[:1])]))
        label = ", ".join(filter(None, (each.name, call_numbers(each.calls)))) or "this log"
        link = (Styled(label, link=address), " · ") if address else None
        said = link, _named(each.tool, each.note), " ", Styled(one_line(each.quote, 300), kind="quote")
        rows.append(TableRow([Styled(_cost(each.cost), "soft"), said]))
    more = len(finding.evidence) - len(rows)
    cost = finding.cost
    share = (cost.dollars or 0) / dearest.dollars if dearest.dollars else cost.tokens / (dearest.tokens or 1)
    return Fold(
        [Styled(finding.title, "strong"), NewLine(), Styled(finding.remedy, "soft")],
        [DataTable(["", _WORDS], rows), Paragraph(f"--json has {more:,} more.", "soft") if more else None],
        is_open,
        [_cost(cost), Bar(share)],
    )


def _cost(amount: Cost) -> str:
    if amount.dollars is None:
        return f"{compact(amount.tokens)} tokens" if amount.tokens else ""
    return money(amount.dollars)


def _named(tool: str, note: str) -> str:
    return f"{tool}: {note}" if tool else note


def _health(report: Report) -> Panel:
    rows, key = [], None
    for signal in report.health:
        is_tokens = signal.kind == "growth" and signal.value is not None
        value = f"{signal.value:+,.0f}" if is_tokens else percent(signal.value)
        rows.append(
            TableRow([_SIGNALS[signal.kind], value, Styled(signal.reading, "warn" if signal.warning else "soft")])
        )
    if scores := report.proxy:
        basis = f"A proxy, from {plural(scores.quotes, 'quote')}: not task success."
        if scores.recall is None:
            basis = "The log does not show what was cleared." if scores.quotes else "No reply quoted its history."
        both = f"{percent(scores.recall)}, {percent(scores.precision)}"
        rows.append(TableRow(["Recall, precision", both, Styled(basis, "soft")]))
        key = Paragraph(
            "Context recall is the share of what replies quoted that no cut had dropped. "
            "Precision is the share of the history in view that a reply was yet to quote from.",
            "soft",
        )
    return Panel([Heading("Health"), DataTable(["", "", _WORDS], rows), Only("page", [key])], "health")


def _search(report: Report, search: TextSearch) -> Panel:
    rows = []
    for each in search.sightings:
        where = Styled(_named(each.tool, BUCKET_NAMES[each.bucket]), "soft")
        link = Styled(f"From call {each.first_call}", "strong", link=f"call-{each.first_call}")
        rows.append(TableRow([link, [where, NewLine(), one_line(each.quote)]]))
    heading = Heading(f"Where {f'“{search.text}”' if search.text else 'the text sought'} was")
    said = listed(_whereabouts(search, report.last_call))
    table = DataTable(["", _WORDS], rows, _PLACES, "place")
    return Panel([Only("terminal", [_trend(report)]), heading, said, table], "search")


def _whereabouts(search: TextSearch, last_call: int) -> list[str]:
    if not search.in_view:
        return ["In no prompt that the log shows."]
    lines = [f"In view on {call_numbers(search.in_view, 12)}."]
    lines += [f"Left at {call_numbers(each.calls)}: {each.note}." for each in search.left]
    if search.uncertain:
        why = "history was cleared or shortened, and no record says which"
        lines.append(f"Uncertain on {call_numbers(search.uncertain)}: {why}.")
    if last_call not in search.in_view:
        lines.append("Out of view on the last call: the agent no longer had it.")
    elif last_call not in search.uncertain:
        lines.append("In view on the last call: if the agent missed it there, it had it and did not look.")
    return lines


def _searches(logs: Sequence[LogRow], places: Mapping[str, str]) -> Panel | None:
    lines = []
    for log in logs:
        if log.search and log.search.in_view:
            left = call_numbers([each.calls[0] for each in log.search.left])
            calls = f"  {call_numbers(log.search.in_view)}{left and f', left at {left}'}"
            lines.append([Styled(_path(log), kind="copy", link=places[log.name]), Styled(calls, "soft")])
    heading = Heading(f"In view in {len(lines):,} of {plural(len(logs), 'log')}")
    return Panel([heading, listed(lines)], "search") if any(log.search for log in logs) else None


def _logs(logs: Sequence[LogRow], places: Mapping[str, str]) -> Panel:
    rows = []
    for log in logs:
        date = f"{day.astimezone():%Y-%m-%d}" if (day := day_of(log.time)) else ""
        about = one_line(dotted(date, project_name(log.project), log.quote) or log.name, 140)
        name = Styled(about, kind="label", link=places[log.name]), NewLine(), Styled(_path(log), "soft", "copy")
        repeated = f"{plural(log.repeated_calls, 'call')} also in another log" if log.repeated_calls else ""
        agent = Styled(dotted(log.client or log.source, repeated), "soft")
        rows.append(TableRow([name, agent, *_figures(log.bill), compact(log.largest_prompt)]))
    client = Column("Agent", True, PAGE_ONLY)
    table = DataTable(["Dearest logs", client, *_FIGURES, *_on_page("Largest")], rows, _ROWS, "log")
    return Panel([Only("page", [Heading("Logs", "Open one to see its calls.")]), table], "logs")


def _opened(log: LogRow, place: str) -> tuple[Blocks, Blocks]:
    """What stands above and below a log's chart."""
    figures = dotted(_dollars(log.bill), plural(log.bill.calls, "call"))
    more = " · For all its text and findings: ", Styled(f"foveal report {_path(log)}", kind="copy")
    above = Heading(one_line(log.quote or log.name, 120)), Paragraph([figures, more if log.path else None], "soft")
    below = _findings("What to change in this log", log.findings, {"": place}) if log.findings else []
    return [*above, listed(log.detail.notes if log.detail else [], "soft")], below


def _path(log: LogRow) -> str:
    """What to give a command to see this log."""
    return pasteable(log.path) if log.path else log.name


def _files(overview: Overview) -> Iterator[Panel]:
    """Where Foveal looked for logs, and what it left out."""
    looked = []
    for each in sorted(overview.looked, key=lambda each: not each.files):
        found = f"Looked for {each.client}: {plural(each.files, 'file') if each.files else 'nothing'}"
        looked.append(
            [Styled(found + " in " * bool(each.path), "" if each.files else "soft"), Styled(each.path, kind="copy")]
        )
    yield Panel([listed(looked)], "looked")
    failed = [one_line(file.text or file.name, 400) for file in overview.unread if not file.harmless]
    passed = [file.text or file.name for file in overview.unread if file.harmless]
    rows = [TableRow([Styled("Not read", "warn"), Styled(text, kind="copy")]) for text in failed]
    said = f"Passed over {plural(len(passed), 'file')} with no conversation, or no call that another lacks."
    rest: Blocks = [Only("terminal", [Paragraph(said, "soft")]), Fold(said, [listed(passed)])] if passed else []
    yield Panel([DataTable(["", _WORDS], rows, _ROWS, "unread file"), *rest], "unread")


def _on_page(*headings: str) -> list[Column]:
    return [Column(heading, from_width=PAGE_ONLY) for heading in headings]
