"""A replay on the terminal."""

from collections.abc import Iterator
from itertools import compress

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from foveal.measure.replay.advice import saving_of
from foveal.measure.replay.values import BASELINE, Comparison, Shown
from foveal.measure.report.values import Saving
from foveal.render.replay import words
from foveal.render.terminal import ACCENT, WARNING, figure_table, lines, stacked, title, unbroken
from foveal.render.text import compact, one_line, safe, sparkline
from foveal.wire.formats import read_request
from foveal.wire.model import Call, Media, Opaque, Part, Reasoning, Result

_BAR, _CURVE, _ROWS, _ROOMY = 7, 50, 8, 80
_SHOWN_FROM_WIDTH = {"tokens": 90, "": _ROOMY, "cuts": _ROOMY}
_ROLES = {"system": "light_slate_grey", "user": "orange3", "assistant": "dark_cyan", "tool": ACCENT}


def screen(comparison: Comparison, width: int) -> Group:
    return stacked(
        title(comparison.name, words.lead(comparison)),
        verdict(saving_of(comparison)),
        _policies(comparison, width),
        _conversations(comparison) if len(comparison.replays) > 1 else _curves(comparison),
        _choices(comparison, width),
        lines(words.warnings(comparison), WARNING),
        lines(words.notes(comparison)),
    )


def ending(comparison: Comparison) -> Group:
    if not (last := words.ending(comparison)):
        return Group()
    if not last.command:
        return Group("", Text(last.saving, "bold"))
    command = unbroken(f"  {last.command}", "bold green")
    return Group("", Text("Best of what was tried", "bold"), Text(last.saving), Text(last.risk), command)


def call_screen(shown: Shown, number: int, policy: str) -> Text:
    request = read_request(shown.body, shown.explanation.account.api or None)
    rows = [title(f"Call {number}", f"{one_line(shown.name)} · {one_line(policy)}")]
    if request.tools:
        rows += [_heading("tools"), Text(safe(", ".join(tool.name for tool in request.tools)))]
    for message in (*request.system, *request.messages):
        rows += [_heading(message.role), *map(_part, message.parts)]
    rows += [_heading("why"), Text(safe(str(shown.explanation)))]
    rows += (Text(f"Quoted by the reply, but out of view: {one_line(text)}", WARNING) for text in shown.missing)
    return Text("\n").join(rows)


def verdict(saving: Saving | None) -> Iterator[Text]:
    if saving:
        said = words.verdict(saving)
        yield Text(said.headline, "bold green" if said.helps else "bold")
        yield Text(said.detail)
        yield from lines(filter(None, [said.reality]))


def _policies(comparison: Comparison, width: int) -> Iterator[RenderableType]:
    scores = comparison.scores
    headings = [*words.HEADINGS[:2], "", *words.HEADINGS[2:]]
    shown = [width >= _SHOWN_FROM_WIDTH.get(heading, 0) for heading in headings]
    table = figure_table("policy", *compress(headings, shown))
    ratios = {policy: score.against(scores[BASELINE]) or 1 for policy, score in scores.items()}
    for policy, row in words.policy_rows(comparison).items():
        ours = policy == words.featured(comparison)
        cells = list(map(_cell, row))
        bar = "━" * max(1, round(_BAR * ratios[policy] / max(ratios.values())))
        cells.insert(2, Text(bar, ACCENT if ours else "grey58", justify="left"))
        table.add_row(Text(one_line(policy)), *compress(cells, shown), style="bold" if ours else "")
    yield table
    if comparison.needs_model:
        yield Text(f"{', '.join(comparison.needs_model)}: not run, since it needs a model (--model)", "dim")


def _curves(comparison: Comparison) -> Iterator[RenderableType]:
    (replayed,) = comparison.replays
    policies = list(dict.fromkeys((BASELINE, words.featured(comparison))))
    top = max(map(comparison.peak, policies))
    grid = Table.grid(padding=(0, 2))
    grid.add_row("", Text("tokens sent, call by call", "dim"), Text("peak", "dim"))
    for policy in policies:
        curve = sparkline([step.tokens for step in replayed.runs[policy].steps], _CURVE, top)
        colour = "grey58" if policy == BASELINE else ACCENT
        grid.add_row(Text(one_line(policy)), Text(curve, colour, no_wrap=True), compact(comparison.peak(policy)))
    yield grid


def _conversations(comparison: Comparison) -> Iterator[RenderableType]:
    policy, replays = words.featured(comparison), words.costliest(comparison)
    yield Text(
        f"{'calls':>5} {'bill':>6} {'cost':>8} {'extra calls':>12}  {one_line(policy, 24)}, by conversation", "dim"
    )
    for each in replays[:_ROWS]:
        score = each.runs[policy].score
        row = unbroken(f"{score.calls:>5,}")
        for cell, room in zip(words.cells(score, each.runs[BASELINE].score)[1:4], (7, 9, 13), strict=True):
            row.append(cell.text.rjust(room), WARNING if cell.warns else "")
        yield row.append(f"  {words.place(each)}")
    if len(replays) > _ROWS:
        yield Text(f"and {len(replays) - _ROWS:,} cheaper ones, which --json and --html list", "dim")
    yield unbroken(" ".join(words.worst(comparison)))


def _choices(comparison: Comparison, width: int) -> Iterator[Table]:
    if rows := words.choice_rows(comparison):
        shown = len(words.CHOICE_HEADINGS) - (width < _ROOMY)
        table = figure_table("settings", *words.CHOICE_HEADINGS[:shown])
        for policy, cells, is_advised in rows:
            table.add_row(policy, *map(_cell, cells[:shown]), style="bold" if is_advised else "")
        yield table


def _cell(cell: words.Cell) -> Text:
    return Text(cell.text, WARNING if cell.warns else "")


def _heading(name: str) -> Text:
    return Text.assemble("\n", (f"── {name} ".ljust(60, "─"), _ROLES.get(name, "dim")))


def _part(part: Part) -> Text:
    match part:
        case Call(_, name, arguments):
            return Text.assemble((f"{safe(name)} ", "bold"), safe(arguments))
        case Result(_, text, failed, extras):
            return Text("\n").join([Text(safe(text), WARNING if failed else ""), *map(_part, extras)])
        case Reasoning(text):
            return Text(safe(text) or "[sealed reasoning]", "dim italic")
        case Media(kind) | Opaque(kind):
            return Text(f"[{safe(kind)}]", "dim")
    return Text(safe(part.text))
