"""What `foveal replay` shows, as blocks and as JSON. docs/replay.md describes the JSON."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from msgspec import to_builtins
from msgspec.structs import replace

from foveal.measure.replay.advice import advise, saving_of
from foveal.measure.replay.values import (
    BASELINE,
    Comparison,
    CutDetail,
    MovedMessage,
    PolicyRun,
    Replayed,
    Score,
    Shown,
)
from foveal.render import saving
from foveal.render.blocks import (
    PAGE_ONLY,
    Bar,
    Block,
    Chart,
    Code,
    Column,
    DataTable,
    Document,
    Fold,
    Heading,
    Inline,
    NewLine,
    Only,
    Panel,
    Paragraph,
    Series,
    SideBySide,
    Styled,
    TableRow,
    listed,
)
from foveal.render.text import compact, dotted, money, one_line, percent, plural, sparkline, times
from foveal.wire.formats import read_request
from foveal.wire.model import Call, Json, Media, Opaque, Part, Reasoning, Result

VERSION = 1
_HINT = "--show N prints a call as the model would see it. --html FILE draws every call and cut."
_DESCRIPTIONS = {
    "full": "the client on its own, as it was",
    "foveal": "cut to the model's summary, quote what binds it, and recall the rest",
    "lossless": "say nothing twice, and cut only when the budget forces it",
    "window": "drop the oldest exchanges on every call",
    "mask": "hide all but the newest results on every call",
    "clear": "clear old results in batches",
    "words": "keep the user's words and the last turns",
    "summary": "a summary alone, when the budget is full",
    "notes": "have a model keep notes on older turns",
}
_KINDS = {"notice": "Client", "note": "Foveal's note", "shortened": "Shortened result"}
_CHARTED, _LISTED, _STARVED_ROWS, _QUOTES = 6, 8, 100, 3
_CURVE, _ROOMY = 50, 80  # Characters.


def replay_document(comparison: Comparison) -> Document:
    replays, found = comparison.costliest, saving_of(comparison)
    blocks = [
        Panel(saving.verdict_blocks(found), "saving") if found else None,
        Panel(list(_policies(comparison)), "policies"),
        _conversations(comparison) if len(replays) > 1 else Only("terminal", [_curves(comparison)]),
        Panel([Only("page", list(_budget_charts(comparison))), _choices(comparison)], "choices"),
        Only("page", [*_call_by_call(comparison), _starved(comparison)]),
    ]
    notes, ending = saving.notes(comparison), list(_ending(comparison))
    return Document("replay", comparison.name, _lead(comparison), blocks, notes, ending, _HINT)


def _lead(comparison: Comparison) -> str:
    replays = comparison.replays
    budgets = sorted({each.runs[BASELINE].budget for each in replays})
    models = {each.model for each in replays if each.model}
    return dotted(
        plural(len(replays), "conversation") if len(replays) > 1 else "",
        plural(comparison.baseline.calls, "call"),
        plural(len(models), "model") if len(models) > 1 else one_line("".join(models), 40),
        "budget " + " to ".join(dict.fromkeys(f"{budgets[end]:,}" for end in (0, -1))),
        "kept warm" if comparison.keep_warm else "",
    )


def _ending(comparison: Comparison) -> Iterator[Block]:
    if not (last := saving.ending(comparison)):
        return
    best = [Heading("Best of what was tried"), listed([last.saving, last.risk]), Code(last.command, "good")]
    yield Panel(best if last.command else [Paragraph(last.saving, "strong")], "advice")


def _figures(score: Score, baseline: Score, *, is_estimate: bool = False) -> dict[str, Inline]:
    """By the heading of the column that shows each."""
    ratio = score.against(baseline)
    return {
        "calls": f"{score.calls:,}",
        "tokens": compact(score.tokens),
        "bill": Styled("≈" * is_estimate + times(ratio), "warn" if round(ratio or 0, 2) > 1 else ""),
        "cost": money(score.price),
        "extra calls": f"{score.extra_calls:,}",
        "over budget": Styled(f"{score.over:,}", "warn" if score.over else ""),
        "words kept": Styled(percent(score.kept_share), "warn" if score.kept < score.said else ""),
        "cuts": f"{score.cuts:,}",
    }


def _row(columns: Sequence[Column], cells: Mapping[str, Inline], *, is_strong: bool = False) -> TableRow:
    return TableRow([cells[column.heading] for column in columns], "strong" if is_strong else "")


def _policies(comparison: Comparison) -> Iterator[Block | None]:
    columns = [
        Column("policy"),
        Column("what it does", words=True, from_width=PAGE_ONLY),
        Column("tokens", from_width=90),
        Column("bill"),
        Column("to scale", from_width=_ROOMY),
        *map(Column, ("cost", "extra calls", "over budget", "words kept")),
        Column("cuts", from_width=_ROOMY),
    ]
    ratios = {policy: score.against(comparison.baseline) or 1 for policy, score in comparison.scores.items()}
    rows = []
    for policy, score in comparison.scores.items():
        is_featured = policy == comparison.featured
        bar = Bar(ratios[policy] / max(ratios.values()), "accent" if is_featured else "soft", 8)
        cells = _figures(score, comparison.baseline, is_estimate=policy in comparison.estimated)
        cells |= {"policy": policy, "what it does": Styled(_DESCRIPTIONS.get(policy, ""), "soft"), "to scale": bar}
        rows.append(_row(columns, cells, is_strong=is_featured))
    yield Only("page", [Heading("Policies")])
    yield DataTable(columns, rows)
    if comparison.needs_model:
        yield Paragraph(f"{', '.join(comparison.needs_model)}: not run, since it needs a model (--model)", "soft")
    yield listed(saving.warnings(comparison), "warn")


def _curves(comparison: Comparison) -> Panel:
    """For a single conversation."""
    runs = comparison.replays[0].runs
    sizes = {policy: [step.tokens for step in runs[policy].steps] for policy in (BASELINE, comparison.featured)}
    top, rows = max(map(max, sizes.values())), []
    for policy, tokens in sizes.items():
        curve = Styled(sparkline(tokens, _CURVE, top), "soft" if policy == BASELINE else "accent", "label")
        rows.append(TableRow([policy, curve, compact(max(tokens))]))
    return Panel([DataTable(["", Column("tokens sent, call by call", words=True), "peak"], rows)])


def _conversations(comparison: Comparison) -> Panel:
    policy = comparison.featured
    columns = [
        Column("conversation", from_width=PAGE_ONLY),
        *map(Column, ("calls", "bill", "cost", "extra calls")),
        *(Column(heading, from_width=PAGE_ONLY) for heading in ("tokens", "over budget", "words kept", "cuts")),
        Column("log", words=True),
    ]
    rows = []
    for each in comparison.costliest:
        cells = _figures(each.runs[policy].score, each.runs[BASELINE].score)
        cells |= {"conversation": one_line(each.name, 80), "log": Styled(saving.place(each), kind="copy")}
        rows.append(_row(columns, cells))
    worst, ratio = comparison.worst(lambda each: each.runs[policy].score)
    sentence = f"The worst single conversation costs {times(ratio)} under {policy}: "
    table = DataTable(columns, rows, _LISTED, "conversation")
    last = Paragraph([sentence, Styled(saving.place(worst), kind="copy")])
    return Panel([Heading(f"Each conversation under {policy}"), table, last], "conversations")


def _choices(comparison: Comparison) -> DataTable | None:
    """Leaves out those that change two things at once, unless they are advised, and those that change nothing."""
    if not (given := comparison.given):
        return None
    headings = ("settings", "budget", "cache", "bill", "cost", "extra calls")
    columns = [*map(Column, headings), Column("over budget", from_width=_ROOMY)]
    scores, advice, rows = comparison.choices, advise(comparison), []
    for choice in sorted(scores, key=lambda each: (each.policy, each.hour, each.keep_warm, each.tokens)):
        is_advised = advice is not None and advice.choice == choice
        is_plain = choice.budget == given.budget or replace(choice, budget=given.budget) == given
        is_idle = choice.keep_warm and choice != given and not scores[choice].warmings
        if is_advised or (is_plain and not is_idle):
            cache = "one hour" if choice.hour else "kept warm" if choice.keep_warm else "as it was"
            cells = _figures(scores[choice], comparison.baseline, is_estimate=comparison.is_estimate(choice))
            cells |= {"settings": choice.policy, "budget": f"{choice.tokens:,}", "cache": cache}
            rows.append(_row(columns, cells, is_strong=is_advised))
    return DataTable(columns, rows) if len(rows) > len({choice.policy for choice in scores}) else None


def _budget_charts(comparison: Comparison) -> Iterator[Block]:
    """What the budget alone does to the bill and to the calls."""
    if not (given := comparison.given):
        return
    alike = (each for each in comparison.choices if replace(each, budget=given.budget) == given)
    if len(swept := sorted({each.tokens: comparison.choices[each] for each in alike}.items())) > 1:
        bills = Series(given.policy, [(budget, score.against(comparison.baseline) or 1) for budget, score in swept])
        extra = Series(given.policy, [(budget, score.extra_calls) for budget, score in swept])
        yield Heading("Other settings")
        left = Chart("The bill, against that without Foveal", [bills], "budget", "{:g}×".format)
        yield SideBySide([[left], [Chart("Extra calls, to fetch what left", [extra], "budget")]])


def _call_by_call(comparison: Comparison) -> Iterator[Block]:
    replays = comparison.costliest
    if len(replays) > _CHARTED:
        note = (
            f"Charts and cuts are drawn for the {_CHARTED} dearest of the {len(replays):,} conversations. "
            "For any other, replay its log alone: the table above has each one's file."
        )
        yield Paragraph(note, "soft")
    for each in replays[:_CHARTED]:
        run = each.runs[comparison.featured]
        first = f": the first {len(run.cuts)}" if run.score.cuts > len(run.cuts) else ""
        cuts = [Heading(f"{plural(run.score.cuts, 'cut')} by {run.policy}{first}")] if run.cuts else []
        title = Heading(one_line(each.name) if len(replays) > 1 else "Call by call")
        yield Panel([title, _call_charts(each), *cuts, *(_cut(cut, run, each.numbers[cut.step]) for cut in run.cuts)])


def _call_charts(replayed: Replayed) -> SideBySide:
    whole, runs = replayed.runs[BASELINE].score.bill or 1, replayed.runs.items()

    def series(values: Callable[[PolicyRun], Iterable[float]]) -> list[Series]:
        return [Series(policy, list(zip(replayed.numbers, values(run), strict=True))) for policy, run in runs]

    sizes = Chart("Tokens sent on each call", series(lambda run: (step.tokens for step in run.steps)), "call")
    bills = series(lambda run: accumulate(step.bill / whole for step in run.steps))
    return SideBySide([[sizes], [Chart("The bill so far, against that without Foveal", bills, "call", "{:g}×".format)]])


def _cut(cut: CutDetail, run: PolicyRun, number: int) -> Fold:
    change = f": {compact(run.steps[cut.step - 1].tokens)} → {compact(run.steps[cut.step].tokens)} tokens"
    reason = Styled(cut.reason and f" · {one_line(cut.reason)}", "soft")
    columns = SideBySide([_what_left(cut.left), list(_what_came(cut.came))])
    return Fold([Styled(f"Call {number}", "strong"), change, reason], [columns], group="cut")


def _what_left(messages: Sequence[MovedMessage]) -> list[Block]:
    size = f"{plural(len(messages), 'message')}, {compact(sum(each.tokens for each in messages))} tokens"
    rows = [
        TableRow([f"{each.tokens:,}", [_label(each), Styled(one_line(each.text, 120), kind="quote")]])
        for each in messages
    ]
    return [Heading("What left", size), DataTable(["", Column(words=True)], rows)]


def _what_came(messages: Sequence[MovedMessage]) -> Iterator[Block]:
    yield Heading("What replaced it", f"{compact(sum(each.tokens for each in messages))} tokens")
    for each in messages:
        yield Paragraph([_label(each), Styled(plural(each.tokens, "token"), "soft")])
        if each.text:
            yield Code(each.text)


def _label(message: MovedMessage) -> Inline:
    return [_KINDS.get(message.kind, message.kind.capitalize()), " ", Styled(one_line(message.tool, 40), "strong"), " "]


def _starved(comparison: Comparison) -> Panel | None:
    policy = comparison.featured
    if not (starved := comparison.scores[policy].starved):
        return None
    rows = [
        TableRow([one_line(each.name, 60), str(number), _quotes(step.missing)])
        for each in comparison.costliest
        for number, step in zip(each.numbers, each.runs[policy].steps, strict=True)
        if step.missing
    ][:_STARVED_ROWS]
    first = f"the first {len(rows)} of {plural(starved, 'starved call')}" if len(rows) < starved else ""
    table = DataTable(["conversation", "call", Column("out of view", words=True)], rows)
    return Panel([Heading(f"What {policy} left out that a reply quoted", first), table], "starved")


def _quotes(missing: Sequence[str]) -> Inline:
    if not missing[0]:  # Under --no-content.
        return plural(len(missing), "quote")
    more = Styled(f"and {len(missing) - _QUOTES} more", "soft") if len(missing) > _QUOTES else None
    return [*((Styled(one_line(text, 120), kind="quote"), NewLine()) for text in missing[:_QUOTES]), more]


def call_document(shown: Shown, number: int, policy: str) -> Document:
    """For `--show`."""

    def section(name: str, blocks: Iterable[Block]) -> Panel:
        return Panel([Paragraph(f"── {name} ".ljust(60, "─"), "accent"), *blocks])

    request = read_request(shown.body, shown.explanation.account.api or None)
    tools = section("tools", [Code(", ".join(tool.name for tool in request.tools))]) if request.tools else None
    messages = [section(each.role, _parts(each.parts)) for each in (*request.system, *request.messages)]
    missing = (Code(f"Quoted by the reply, but out of view: {one_line(text)}", "warn") for text in shown.missing)
    why = section("why", [Code(str(shown.explanation)), *missing])
    return Document("replay", f"Call {number}", dotted(shown.name, policy), [tools, *messages, why])


def _parts(parts: Iterable[Part]) -> Iterator[Code]:
    for part in parts:
        match part:
            case Call(_, name, arguments):
                yield Code(f"{name} {arguments}")
            case Result(_, text, failed, extras):
                yield Code(text, "warn" if failed else "")
                yield from _parts(extras)
            case Reasoning(text):
                yield Code(text or "[sealed reasoning]", "soft")
            case Media(kind) | Opaque(kind):
                yield Code(f"[{kind}]", "soft")
            case _:
                yield Code(part.text)


def replay_data(comparison: Comparison) -> Json:
    policy, baseline = comparison.featured, comparison.baseline
    found, advice = saving_of(comparison), advise(comparison)
    worst, ratio = comparison.worst(lambda each: each.runs[policy].score)
    return {
        "version": VERSION,
        "name": comparison.name,
        "verdict": found and to_builtins(saving.verdict(found)),
        "saving": to_builtins(found),
        "policies": [
            _score(name, score, baseline) | {"is_estimate": name in comparison.estimated}
            for name, score in comparison.scores.items()
        ],
        "worst": {"policy": policy, "name": worst.name, "path": worst.path, "bill_ratio": ratio},
        "choices": [
            _score(each.policy, score, baseline) | to_builtins(each) for each, score in comparison.choices.items()
        ],
        "advice": advice and to_builtins(advice.choice) | to_builtins(saving.ending(comparison)),
        "needs_model": list(comparison.needs_model),
        "conversations": [_conversation(each) for each in comparison.replays],
        "notes": saving.notes(comparison),
        "problems": saving.warnings(comparison),
    }


def call_data(shown: Shown) -> Json:
    return {"version": VERSION, **to_builtins(shown)}


def _conversation(replayed: Replayed) -> Json:
    baseline = replayed.runs[BASELINE]
    return {
        "name": replayed.name,
        "path": replayed.path,
        "source": replayed.source,
        "model": replayed.model,
        "budget": baseline.budget,
        "call_numbers": list(replayed.numbers),
        "omitted_tokens": replayed.omitted,
        "policies": [
            _score(policy, run.score, baseline.score) | {"steps": to_builtins(run.steps)}
            for policy, run in replayed.runs.items()
        ],
    }


def _score(policy: str, score: Score, baseline: Score) -> Json:
    return {
        "policy": policy,
        **to_builtins(score),
        "dollars": score.price,
        "bill_ratio": score.against(baseline),
        "starved_share": score.starved_share,
        "kept_share": score.kept_share,
    }
