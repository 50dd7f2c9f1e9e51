"""Draws blocks on the terminal."""

import io
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from foveal.render.blocks import (
    Bar,
    Blocks,
    Code,
    DataTable,
    Document,
    Heading,
    Headlines,
    Inline,
    NewLine,
    Panel,
    Paragraph,
    SideBySide,
    Styled,
    TableRow,
    columns_of,
    pieces,
    shown,
)
from foveal.render.text import flat, one_line, plural, safe

_STYLES = {
    "": "",
    "strong": "bold",
    "soft": "dim",
    "good": "green",
    "warn": "dark_orange3",
    "accent": "cornflower_blue",
    # The kinds of content.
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
_GAP, _WIDEST = 2, 110
_NARROWEST = 16  # A column of words is not squeezed below this.

_Cell = list[Text]
"""The lines of a cell, before any is wrapped."""


def draw(document: Document, console: Console | None = None) -> None:
    console = console or _standard_output()
    notes = [Paragraph(note, "soft") for note in document.notes]
    blocks = [
        Heading(one_line(document.title), one_line(document.lead, 300)),
        *document.blocks,
        Panel(notes),
        Paragraph(Styled(document.hint, "soft", "copy")),
        Panel(document.ending),
    ]
    drawn = Text("\n").join(_blocks(blocks, console))
    console.print(drawn, soft_wrap=True)  # The lines are fitted already, but for those that must stay whole.


def _standard_output() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console()
    console.width = min(console.width, _WIDEST)
    return console


def _blocks(blocks: Blocks, console: Console) -> Iterator[Text]:
    before = None
    for block in shown(blocks, "terminal"):
        if before and (isinstance(block, Panel) or type(before) is type(block) is DataTable):
            yield Text()
        match block:
            case Panel(inner):
                yield from _blocks(inner, console)
            case SideBySide(columns):
                yield from _blocks(list(map(Panel, columns)), console)
            case Heading(text, detail, tone):
                both = [Text(flat(text), f"bold {_STYLES[tone]}"), *([Text(flat(detail), "dim")] if detail else [])]
                line = Text("  ").join(both)
                yield from _fitted([line] if line.cell_len <= console.width else both, console.width, console)
            case Paragraph(text, tone):
                yield from _fitted(_lines(text, tone), console.width, console)
            case Code(text, tone):
                yield Text(safe(text).rstrip("\n"), _STYLES[tone])
            case Headlines(figures):
                rows = [
                    TableRow([each.label for each in figures], "soft"),
                    TableRow([Styled(each.value, each.tone) for each in figures], "strong"),
                    TableRow([each.note for each in figures], "soft"),
                ]
                cells = [[_lines(cell, row.tone) for cell in row.cells] for row in rows]
                yield from _grid(cells, [True] * len(figures), console, _GAP + 1)
            case DataTable():
                yield from _table(block, console)
        before = block


def _lines(text: Inline, tone: str = "") -> _Cell:
    """A line's `overflow` says what becomes of it if it is too long."""
    lines = [Text(style=_STYLES[tone])]
    for piece in pieces(text):
        line = lines[-1]
        match piece:
            case NewLine():
                lines.append(Text(style=_STYLES[tone]))
            case Bar(share, colour, width) if width:
                eighths = round(min(share, 1) * width * 8) or share > 0
                bar = "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()
                line.append(bar.ljust(width), _STYLES[colour])
            case Styled():
                line.append(flat(piece.text), _STYLES[piece.tone])
                if piece.kind and line.overflow != "ignore":
                    line.overflow = "ignore" if piece.kind == "copy" else "ellipsis"
    return lines


def _fitted(lines: _Cell, width: int, console: Console) -> Iterator[Text]:
    for line in lines:
        for each in [line.copy()] if line.overflow or line.cell_len <= width else line.wrap(console, width):
            each.truncate(width, overflow=line.overflow or "crop")
            if line.cell_len > width:
                each.rstrip()
            yield each


def _table(table: DataTable, console: Console) -> Iterator[Text]:
    columns = columns_of(table)
    rows = [TableRow([each.heading for each in columns], "soft")] if any(each.heading for each in columns) else []
    rows += table.rows[: table.most]
    cells = [[_lines(cell, row.tone) for _, cell in zip_longest(columns, row.cells)] for row in rows]
    kept = [at for at, column in enumerate(columns) if column.from_width <= console.width]
    kept.sort(key=lambda at: any(line.overflow == "ignore" for row in cells for line in row[at]))
    least = {at: min(_width(cells, at), _NARROWEST) if columns[at].words else _width(cells, at) for at in kept}
    for count, part in enumerate(_parts(least, console.width)):
        yield from [Text()] if count else []
        yield from _grid([[row[at] for at in part] for row in cells], [columns[at].words for at in part], console)
    if more := len(table.rows[table.most or len(table.rows) :]):
        yield Text(f"{plural(more, f'more {table.noun}')} in --html and --json.", "dim")


def _parts(widths: dict[int, int], room: int) -> list[list[int]]:
    """The columns, as many at a time as fit. The one that names the rows is in every part."""
    first, *others = widths
    parts = [[first]]
    for at in others:
        if first == 0 and len(parts[-1]) > 1 and sum(widths[each] + _GAP for each in parts[-1]) + widths[at] > room:
            parts.append([first])
        parts[-1].append(at)
    return parts


def _grid(rows: list[list[_Cell]], words: Sequence[bool], console: Console, gap: int = _GAP) -> Iterator[Text]:
    """Figures are never cut. Where there is too little room, the widest column of words gives way."""
    widths = [_width(rows, at) for at in range(len(words))]
    for _ in range(sum(widths) + gap * (len(widths) - 1) - console.width):
        widest = max(range(len(words)), key=lambda at: words[at] and widths[at])
        if not words[widest] or widths[widest] <= _NARROWEST // 2:
            break
        widths[widest] -= 1
    for row in rows:
        fitted = (_fitted(cell, width, console) for cell, width in zip(row, widths, strict=True))
        for parts in zip_longest(*fitted, fillvalue=Text()):
            line = Text()
            for part, width, is_words in zip(parts, widths, words, strict=True):
                padding = " " * (width - part.cell_len)
                line += Text.assemble(*((part, padding) if is_words else (padding, part)), " " * gap)
            line.rstrip()
            yield line


def _width(rows: list[list[_Cell]], at: int) -> int:
    """A line that stays whole runs past its column, so it asks for no more than the least room."""
    lines = (line for row in rows for line in row[at])
    return max(min(line.cell_len, _NARROWEST) if line.overflow == "ignore" else line.cell_len for line in lines)
