"""What a command shows, as values. `terminal.py` draws a `Document` on the screen, and `page.py` as HTML.

Every string is drawn as text, whoever wrote it: neither renderer reads markup in it or lets a control code through.
Outside `Code`, a string stays on one line. Wherever blocks or pieces of a line are listed, `None` is passed over.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from foveal.render.text import compact

Tone = Literal["", "strong", "soft", "good", "warn", "accent"]


class Styled(Struct, frozen=True):
    """A piece of a line."""

    text: str
    tone: Tone = ""
    kind: Literal["", "label", "quote", "copy"] = ""
    """The terminal clips a line that has a `label` or a `quote` at its edge, and never breaks or clips one that has
    something to `copy`, such as a path. The page sets the last two as code."""
    link: str = ""
    """An address within the page, without the `#`."""


class Bar(Struct, frozen=True):
    """A share between 0 and 1, drawn within a line."""

    share: float
    colour: str = "accent"
    """A tone, or a kind of content such as `results`."""
    width: int = 12
    """In characters, on the terminal. With 0, only the page has the bar."""
    interval: tuple[float, float] | None = None
    mark: float | None = None
    """A share to compare with, such as a pass mark. Only the page draws this and the interval."""


class NewLine(Struct, frozen=True):
    """Starts another line of a paragraph or a cell."""


Inline = str | Styled | Bar | NewLine | None | Sequence["Inline"]


class Heading(Struct, frozen=True):
    text: str
    detail: str = ""
    tone: Tone = ""


class Paragraph(Struct, frozen=True):
    """For a list, give one paragraph a `NewLine` between the items, as `listed` does."""

    text: Inline
    tone: Tone = ""


class Code(Struct, frozen=True):
    """A command or a file's text, with its own lines and no others."""

    text: str
    tone: Tone = ""


class Headline(Struct, frozen=True):
    label: str
    value: str
    note: str = ""
    tone: Tone = ""


class Headlines(Struct, frozen=True):
    """A few large numbers, side by side."""

    figures: Sequence[Headline]


class Column(Struct, frozen=True):
    heading: str = ""
    words: bool = False
    """Words stand on the left and may wrap, as a table's first column always does. Figures stand on the right."""
    from_width: int = 0
    """A terminal that is narrower leaves the column out. See `PAGE_ONLY`."""


PAGE_ONLY = 10_000
"""A `from_width` that no terminal has."""


class TableRow(Struct, frozen=True):
    cells: Sequence[Inline]
    """The first names the row. Cells that are missing at the end are empty."""
    tone: Tone = ""


class DataTable(Struct, frozen=True):
    """A table with no rows is not drawn.

    The terminal moves a column with something to `copy` to the end, and draws figures that do not fit its width as
    further tables below. On a phone, the page makes a block of each row.
    """

    columns: Sequence[str | Column]
    """A string is the heading of a column of figures. If no column has a heading, there is no row for them."""
    rows: Sequence[TableRow]
    most: int | None = None
    """The terminal draws this many rows, and says how many more there are."""
    noun: str = "row"


class Series(Struct, frozen=True):
    name: str
    points: Sequence[tuple[float, float]]
    band: Sequence[tuple[float, float]] = ()
    """An interval, low and high, for each point."""


class Chart(Struct, frozen=True):
    """A line chart, which only the page draws. For the terminal there is `text.sparkline`."""

    title: str
    series: Sequence[Series]
    x_label: str = ""
    y_format: Callable[[float], str] = compact
    y_max: float | None = None
    """Fixes the top of the axis, as 1 does for a share. The bottom is always zero."""


class Fold(Struct, frozen=True):
    """Details that open on a click, and scroll if they are long. Only the page has them."""

    summary: Inline
    blocks: "Blocks"
    open: bool = False
    figure: Inline = None
    """Stands to the left of the summary."""
    group: str = ""
    """Opening one fold of a group closes the others."""


class SideBySide(Struct, frozen=True):
    """Columns on a wide page. Elsewhere, one stands below the other."""

    columns: Sequence["Blocks"]


class Only(Struct, frozen=True):
    """Blocks for one of the two renderers."""

    medium: Literal["terminal", "page"]
    blocks: "Blocks"


class Widget(Struct, frozen=True):
    """An interactive part of a page, with a template and a script of its own. A page has one at most."""

    name: str
    """`templates/` holds its `.html`, `.css` and `.js`."""
    values: Mapping[str, object]
    """For the template."""
    data: object
    """For the script."""


class Panel(Struct, frozen=True):
    """A card on the page, and a run of lines after a blank one on the terminal. An empty panel is not drawn.

    A heading that comes first is the panel's title, and any other is a subheading.
    """

    blocks: "Blocks"
    id: str = ""
    """Its address within the page."""


Block = Heading | Paragraph | Code | Headlines | DataTable | Chart | Fold | SideBySide | Only | Widget | Panel
Blocks = Sequence[Block | None]


class Document(Struct, frozen=True):
    """All that a command shows."""

    command: str
    title: str
    lead: str
    blocks: Blocks
    """Panels, as a rule."""
    notes: Sequence[str] = ()
    """The small print at the foot."""
    ending: Blocks = ()
    """What to do next. The terminal draws it last, where the eye is, and the page after the first panel."""
    hint: str = ""
    """What else the command can show. Only the terminal has it, before the ending."""


def listed(items: Sequence[Inline], tone: Tone = "") -> Paragraph | None:
    """A line for each item."""
    return Paragraph([(NewLine() if at else None, item) for at, item in enumerate(items)], tone) if items else None


def pieces(text: Inline) -> Iterator[Styled | Bar | NewLine]:
    """The pieces of a line in order, without the empty ones."""
    if isinstance(text, str):
        text = Styled(text)
    if isinstance(text, Sequence):
        for each in text:
            yield from pieces(each)
    elif text and (not isinstance(text, Styled) or text.text):
        yield text


def shown(blocks: Blocks, medium: Literal["terminal", "page"]) -> Iterator[Block]:
    """The blocks that a renderer has something to draw for, with each `Only` resolved."""
    for block in blocks:
        match block:
            case Only():
                yield from shown(block.blocks, medium) if block.medium == medium else ()
            case Chart() | Fold() | Widget() if medium == "terminal":
                pass
            case None | DataTable(rows=[]) | Headlines([]):
                pass
            case Paragraph(text) if not any(pieces(text)):
                pass
            case Panel(inner) if not any(shown(inner, medium)):
                pass
            case SideBySide(columns) if not any(any(shown(column, medium)) for column in columns):
                pass
            case _:
                yield block


def columns_of(table: DataTable) -> list[Column]:
    first, *others = (Column(each) if isinstance(each, str) else each for each in table.columns)
    return [Column(first.heading, True, first.from_width), *others]
