"""A tuning on the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from foveal.measure.tune.changes import as_toml
from foveal.measure.tune.search import Tuned
from foveal.render.replay.terminal import figure_table
from foveal.render.text import one_line
from foveal.render.tune import words


def screen(name: str, tuned: Tuned, problems: Sequence[str]) -> Group:
    alone = figure_table(*words.ALONE)
    alone.columns[-1].justify, alone.columns[-1].no_wrap = "left", False
    alone.columns[0].no_wrap = True
    for row in words.alone(tuned):
        alone.add_row(*row, style="bold" if row[-1] == "proposed" else "")
    blocks: list[RenderableType] = [alone]
    if proposal := words.proposal(tuned):
        blocks.append(Text(f"Together: {proposal}"))
    for title, rows in words.sides(tuned):
        blocks.append(side := figure_table(title, "current", "proposed"))
        for row in rows:
            side.add_row(*row)
    blocks.append(Text("\n".join(words.notes(tuned, problems)), "dim"))
    blocks.append(Text(words.verdict(tuned), "bold" if tuned.objection else "bold green"))
    if not tuned.objection:
        blocks.append(Text.assemble((f"# {words.PLACE}\n", "dim"), as_toml(tuned.proposed, tuned.current)))
    heading = Text.assemble((one_line(name), "bold"), (f"  {words.lead(tuned)}", "dim"))
    return Group(heading, *(each for block in blocks for each in ("", block)))
