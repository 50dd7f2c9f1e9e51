"""A tuning on the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from foveal.measure.tune.changes import as_toml
from foveal.measure.tune.search import Tuned
from foveal.render.terminal import figure_table, lines, stacked, title
from foveal.render.tune import words


def screen(name: str, tuned: Tuned, problems: Sequence[str]) -> Group:
    proposal = words.proposal(tuned)
    toml = Text.assemble((f"# {words.PLACE}\n", "dim"), as_toml(tuned.proposed, tuned.current))
    return stacked(
        title(name, words.lead(tuned)),
        [_alone(tuned)],
        [Text(f"Together: {proposal}")] if proposal else (),
        *([_side(heading, rows)] for heading, rows in words.sides(tuned)),
        lines(words.notes(tuned, problems)),
        [Text(words.verdict(tuned), "bold" if tuned.objection else "bold green")],
        () if tuned.objection else [toml],
    )


def _alone(tuned: Tuned) -> Table:
    table = figure_table(*words.ALONE[:-1])
    table.columns[0].no_wrap = True
    table.add_column(words.ALONE[-1])
    for row in words.alone(tuned):
        table.add_row(*row, style="bold" if row[-1] == "proposed" else "")
    return table


def _side(heading: str, rows: Iterable[Sequence[str]]) -> Table:
    table = figure_table(heading, "current", "proposed")
    for row in rows:
        table.add_row(*row)
    return table
