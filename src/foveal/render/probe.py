"""What `foveal probe` found, as blocks and as JSON. docs/probes.md describes the JSON."""

from collections.abc import Iterator, Mapping

from msgspec import to_builtins

from foveal.measure.probes import Probed
from foveal.measure.probes.handover import NOTHING, OWN_SUMMARY, Handover
from foveal.measure.probes.lookups import CONTROL
from foveal.measure.rates import Rate
from foveal.measure.replay.values import BASELINE
from foveal.measure.trials import Scores
from foveal.measure.trials.grading import ANSWER_KINDS, fails_control
from foveal.render.blocks import (
    Bar,
    Chart,
    Column,
    DataTable,
    Document,
    Heading,
    Inline,
    NewLine,
    Only,
    Panel,
    Paragraph,
    Series,
    Styled,
    TableRow,
    listed,
)
from foveal.render.text import NO_FIGURE, compact, one_line, percent, plural, times
from foveal.wire.model import Json

VERSION = 1
_CURVES = {  # What it is, its axis, and how to name a point.
    "position": ("one record among 25 look-alikes", "place", "at place {}"),
    "length": ("one record in lists of growing length", "records", "in a list of {}"),
    "interference": ("lists of one size, with more or fewer decoys", "decoys", "with {} decoys"),
}
_ANSWERS = {"answered": "right", "invented": "invented", "abstained": "abstained"}
"""The columns of retention and handover, and the metric in each."""
_SPEAKERS = {"user": "the user", "assistant": "the assistant", "tool": "a tool"}
_NOTES = {
    "rates": "Each rate is hits/trials, with its 95% Wilson interval. A failed call is an error, and is in no rate.",
    "curves": "A neighbour is another record's value. The control is the record alone.",
    "handover": "The model wrote the questions from the whole conversation, and graded each answer without knowing its "
    "source. In view counts the questions whose proof was there word for word. No tool may be called.",
    "retention": "In retention, the control gets only the facts and the question, the sub-agent gets only what a "
    "search finds, and pins are foveal with each fact pinned. No tool may be called, not even recall.",
}


def probe_document(probed: Probed) -> Document:
    panels, notes = [_curve(*curve) for curve in probed.curves.items()], [_NOTES["rates"]]
    if probed.not_measured:
        notes.insert(0, f"Not measured: {', '.join(probed.not_measured)}. Name a model with --model.")
    if probed.curves:
        notes.append(_NOTES["curves"])
    if probed.stories:
        panels += [_retention(probed), _facts(probed)]
        notes.append(_NOTES["retention"])
    if probed.handover:
        panels += [_handover(probed.handover), _questions(probed.handover)]
        notes.append(_NOTES["handover"])
    trials = f"{plural(probed.totals.finished, 'trial')} · " if probed.model else ""
    return Document("probe", probed.model or "What stays in view", f"{trials}seed {probed.seed}", panels, notes)


def finding(probe: str, rows: Mapping[str, Scores]) -> str:
    """Compares conditions that were chosen beforehand. The best against the worst would find a gap in pure noise."""
    rates = {x: rate for x, row in _points(rows).items() if (rate := row.rate("right")).trials}
    xs = sorted(rates)
    if len(xs) < 2:
        return "Too few conditions were measured to compare."
    if probe == "position" and (third := len(xs) // 3):
        parts = {"first": xs[:third], "middle": xs[third:-third], "last": xs[-third:]}
        pooled = {f"in the {name} third": sum(map(rates.__getitem__, part), Rate()) for name, part in parts.items()}
    else:
        pooled = {_CURVES[probe][2].format(x): rates[x] for x in (xs[0], xs[-1])}
    figures = ", ".join(f"{percent(rate.value)} {name}" for name, rate in pooled.items())
    differs = any(one.is_below(other) for one in pooled.values() for other in pooled.values())
    return f"Right: {figures}. That is {'beyond' if differs else 'within'} noise."


def _curve(probe: str, rows: Mapping[str, Scores]) -> Panel:
    (what, axis, _), series = _CURVES[probe], []
    for kind in ANSWER_KINDS:
        rates = {x: row.rate(kind) for x, row in _points(rows).items()}
        band = [rate.interval for rate in rates.values() if rate.interval and kind == "right"]
        series.append(Series(kind, [(x, rate.value) for x, rate in rates.items() if rate.value is not None], band))
    chart = Chart("Answers, with the 95% interval of the right ones", series, axis, percent, y_max=1)
    lines = [_row(row, "right", *_counts(row, *ANSWER_KINDS[1:])) for row in rows.values()]
    table = DataTable([axis, "", *ANSWER_KINDS, "errors"], lines)
    return Panel([Heading(probe, what), Paragraph(finding(probe, rows)), _control(rows), chart, table])


def _control(rows: Mapping[str, Scores]) -> Paragraph | None:
    """For `length`, a list of one record is the control."""
    control = rows.get(CONTROL) or rows.get("1")
    if not (control and fails_control(right := control.rate("right"))):
        return None
    return Paragraph(
        f"The model fails the control, at {right}, so many misses are its own. Try a stronger one.", "warn"
    )


def _retention(probed: Probed) -> Panel:
    rows, recording, seen, answered = probed.rows("retention"), probed.stories[0].recording, [], []
    for row in rows.values():
        seen.append(
            _row(row, "in view", _size(row, "last call"), _size(row, "all calls"), times(probed.against_full(row)))
        )
        answered.append(_row(row, "right", str(row.rate("invented")), str(row.rate("abstained")), *_counts(row)))
    lead = f"{one_line(recording.name, 60)} · {plural(len(recording.calls), 'call')} · budget {probed.budget:,}"
    return Panel(
        [
            Heading("retention", lead),
            DataTable(["", "", "in view", "last call", "all calls", "against full"], seen),
            DataTable(["", Column(from_width=100), *_ANSWERS, "errors"], answered if probed.model else []),
            _control(rows),
            listed(list(_retention_notes(probed, rows))),
        ]
    )


def _retention_notes(probed: Probed, rows: Mapping[str, Scores]) -> Iterator[str]:
    if (ours := rows.get("foveal")) and ours.misses("in view"):
        rates = _by_speaker(probed, ours).items()
        kept = (f"from {_SPEAKERS[via]} {rate.hits}/{rate.trials}" for via, rate in rates)
        yield f"Facts in view under foveal: {', '.join(kept)}."
    if (rows[BASELINE].rounded_mean("last call") or 0) <= probed.budget:
        yield "The whole conversation fits the budget, so little is cut. Try a smaller --budget."
    summarising = (row for row in rows.values() if row.rounded_mean("summary tokens"))
    if spent := [f"{row.condition} {_size(row, 'summary tokens')}" for row in summarising]:
        yield f"All calls include the summariser's tokens: {', '.join(spent)}."
    if probed.needs_model:
        yield f"{', '.join(probed.needs_model)}: not measured, since summarising needs a model."


def _facts(probed: Probed) -> Panel:
    ours = probed.rows("retention").get("foveal")
    lost = ours.misses("in view") if ours else ()
    rows: list[list[Inline]] = []
    for fact in probed.facts:
        asked = (Styled(f"{each} (out of view)", "warn") if each in lost else each for each in fact.questions)
        rows.append([fact.via, one_line(fact.statement, 400), [(each, NewLine()) for each in asked]])
    note = "A question is marked if foveal had its fact out of view on any seed." if lost else ""
    return _appendix(Heading("Facts", note), ["from", "statement", "questions"], rows)


def _handover(handover: Handover) -> Panel:
    rows, lines, notes = {sheet.condition: sheet.scores for sheet in handover.sheets}, [], []
    for row in rows.values():
        in_view = f"{rate.hits:,}" if (rate := row.rate("in view")).trials else NO_FIGURE
        lines.append(_row(row, "right", *_counts(row, "invented", "abstained"), in_view, _size(row, "last call")))
    if handover.facts:
        notes.append(f"Grader: accepts {handover.accepted} right answers, rejects {handover.rejected} wrong ones.")
    if handover.discarded:
        reasons = "repeated, giving their answer away, or with a quote that is not in the conversation"
        notes.append(f"Left out: {plural(handover.discarded, 'question')}, as {reasons}.")
    size = f"{plural(handover.calls, 'call')} · {compact(handover.tokens)} tokens · budget {handover.budget:,}"
    table = DataTable(["", Column(from_width=100), *_ANSWERS, "errors", "in view", "tokens"], lines)
    heading = Heading("handover", f"{one_line(handover.story, 60)} · {size}")
    return Panel([heading, Paragraph(_handover_finding(handover, rows)), table, listed(notes)])


def _handover_finding(handover: Handover, rows: Mapping[str, Scores]) -> str:
    if not handover.facts:
        return "Not measured: the model wrote no question that could be used."
    if handover.grader_fails:
        return "The grader fails its controls, so these scores mean nothing. Try a stronger model."
    names = ("foveal", OWN_SUMMARY, BASELINE, NOTHING)
    ours, summary, full, guessed = (rows[name].rate("right") if name in rows else Rate() for name in names)
    if full.trials and guessed.trials and not guessed.is_below(full):
        return "The model does not clearly do better with everything than with nothing, so this cannot rank policies."
    if not (ours.trials and summary.trials):
        return f"With the whole conversation, the model answers {full}."
    noise = "beyond" if ours.is_below(summary) or summary.is_below(ours) else "within"
    figures = f"{percent(ours.value)} from Foveal's view, {percent(summary.value)} from the model's own summary"
    return f"Answered: {figures}. That is {noise} noise."


def _questions(handover: Handover) -> Panel:
    rows: list[list[Inline]] = []
    for at, fact in enumerate(handover.facts):
        missed: list[Inline] = []
        for each in handover.sheets:
            if each.sheet and each.verdicts[at] in ("other", "abstained"):
                said = f"{each.condition}: {one_line(each.sheet.answers[at])}"
                missed += [Styled(said, "warn" if each.condition == "foveal" else ""), NewLine()]
        answer = (one_line(fact.value, 400), NewLine(), Styled(f"“{one_line(fact.statement, 400)}”", "soft"))
        rows.append([one_line(fact.questions[0], 400), answer, missed])
    return _appendix(Heading("Questions"), ["question", "answer", "missed by"], rows)


def _appendix(heading: Heading, columns: list[str], rows: list[list[Inline]]) -> Panel:
    """A table of words that is too long for the terminal."""
    table = DataTable([Column(name, words=True) for name in columns], list(map(TableRow, rows)))
    return Panel([Only("page", [heading, table] if rows else [])])


def _row(row: Scores, metric: str, *cells: str) -> TableRow:
    """A condition's name, one rate as a bar and in figures, and then the other cells."""
    name, rate = one_line(row.condition, 40), row.rate(metric)
    bar = None if rate.value is None else Bar(rate.value)
    return TableRow([name, bar, str(rate), *cells], "strong" if name == "foveal" else "")


def _counts(row: Scores, *metrics: str) -> list[str]:
    """The hits of each, and then the errors."""
    return [f"{count:,}" for count in (*(row.rate(metric).hits for metric in metrics), row.errors)]


def _size(row: Scores, metric: str) -> str:
    return NO_FIGURE if (mean := row.rounded_mean(metric)) is None else compact(mean)


def _points(rows: Mapping[str, Scores]) -> dict[int, Scores]:
    return {int(name): row for name, row in rows.items() if name != CONTROL}


def _by_speaker(probed: Probed, row: Scores) -> dict[str, Rate]:
    return {fact.via: row.rate(f"in view from {fact.via}") for fact in probed.facts}


def probe_data(probed: Probed) -> Json:
    return {
        "version": VERSION,
        "model": probed.model or None,
        "seed": probed.seed,
        "curves": {probe: _curve_data(rows) for probe, rows in probed.curves.items()},
        "retention": _retention_data(probed) if probed.stories else None,
        "handover": probed.handover and _handover_data(probed.handover),
        "not_measured": list(probed.not_measured),
        "trials": to_builtins(probed.totals),
    }


def _curve_data(rows: Mapping[str, Scores]) -> Json:
    def kinds(row: Scores) -> Json:
        return {kind: row.rate(kind).to_json() for kind in ANSWER_KINDS} | {"errors": row.errors}

    points = [{"x": x, **kinds(row)} for x, row in _points(rows).items()]
    return {"control": kinds(rows[CONTROL]) if CONTROL in rows else None, "points": points}


def _retention_data(probed: Probed) -> Json:
    conditions = {
        name: _row_data(row)
        | {
            "in_view_by_carrier": {via: rate.to_json() for via, rate in _by_speaker(probed, row).items()},
            "all_calls": row.rounded_mean("all calls"),
            "summary_tokens": row.rounded_mean("summary tokens"),
            "saving": None if (share := probed.against_full(row)) is None else 1 - share,
            "lost": list(row.misses("in view")),
        }
        for name, row in probed.rows("retention").items()
    }
    return {
        "story": probed.stories[0].recording.name,
        "calls": len(probed.stories[0].recording.calls),
        "budget": probed.budget,
        "facts": to_builtins(probed.facts),
        "conditions": conditions,
        "needs_model": list(probed.needs_model),
    }


def _handover_data(handover: Handover) -> Json:
    grader = {"accepted": handover.accepted.to_json(), "rejected": handover.rejected.to_json()}
    return {
        **{name: getattr(handover, name) for name in ("story", "calls", "tokens", "budget", "discarded")},
        "facts": to_builtins(handover.facts),
        "conditions": {
            each.condition: _row_data(each.scores)
            | {"answers": each.sheet and list(each.sheet.answers), "verdicts": list(each.verdicts)}
            for each in handover.sheets
        },
        "grader": grader | {"fails": handover.grader_fails},
    }


def _row_data(row: Scores) -> Json:
    rates = {name: row.rate(metric).to_json() for name, metric in (_ANSWERS | {"in_view": "in view"}).items()}
    return rates | {"errors": row.errors, "last_call": row.rounded_mean("last call")}
