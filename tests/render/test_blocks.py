import io
import json
import re

from rich.console import Console

from foveal.render.blocks import (
    PAGE_ONLY,
    Bar,
    Chart,
    Code,
    Column,
    DataTable,
    Document,
    Fold,
    Heading,
    Headline,
    Headlines,
    Only,
    Panel,
    Paragraph,
    Series,
    SideBySide,
    Styled,
    TableRow,
    listed,
)
from foveal.render.page import html, plot, render_page, ticks
from foveal.render.terminal import draw
from foveal.render.text import percent

MARKUP = "</script><!--<em>[red]\x1b[31m\ud83d"


def on_screen(document, width=80):
    console = Console(file=io.StringIO(), width=width)
    draw(document, console)
    return console.file.getvalue()


def screen(*blocks, width=80):
    return on_screen(Document("test", "Title", "", blocks), width).splitlines()[1:]


def test_text_stays_text_in_every_block():
    blocks = [
        Heading(MARKUP, MARKUP),
        Paragraph([MARKUP, Styled(MARKUP, "warn", "quote", link='"><em>')]),
        Code(MARKUP),
        Headlines([Headline(MARKUP, MARKUP, MARKUP)]),
        DataTable([MARKUP, MARKUP], [TableRow([MARKUP, MARKUP])]),
        SideBySide([[Chart(MARKUP, [Series(MARKUP, [(0, 1)])], MARKUP)], [Fold(MARKUP, [listed([MARKUP])])]]),
    ]
    document = Document("test", MARKUP, MARKUP, [Panel(blocks)], [MARKUP], hint=MARKUP)
    page, drawn = html(document), on_screen(document, 200)
    assert r"<h1>&lt;/script&gt;&lt;!--&lt;em&gt;[red]\x1b[31m\ud83d</h1>" in page
    assert "<em>" not in page
    assert drawn.count(r"<em>[red]\x1b[31m\ud83d") == 16
    assert not re.search("[\x1b\ud83d]", page + drawn)


def test_text_stays_text_in_a_scripts_data():
    page = render_page("document.html", data=[MARKUP], document=Document("", "", "", []), main=[], widget=None)
    assert json.loads(re.search('application/json">(.*?)</script>', page)[1]) == [MARKUP[:-1] + "\ufffd"]


def test_words_wrap_quotes_are_clipped_and_what_is_copied_stays_whole():
    text = "one two\nthree four"
    lines = screen(*(Paragraph(Styled(text, kind=kind)) for kind in ("", "quote", "copy")), width=10)
    assert lines == ["one two", "three four", "one two t…", "one two three four"]


def test_a_table_aligns_its_columns_and_counts_the_rows_left_out():
    columns = ["name", "", "cost", Column("wide", from_width=90), Column("more", from_width=PAGE_ONLY)]
    rows = [TableRow(["a", Bar(0.5, width=4), "$10.00", "x", "y"]), TableRow(["longer"]), TableRow(["c"])]
    assert screen(DataTable(columns, rows, most=2, noun="log")) == [
        "name            cost",
        "a       ██    $10.00",
        "longer",
        "1 more log in --html and --json.",
    ]


def test_figures_that_do_not_fit_go_into_another_table():
    table = DataTable(["", "first", "second"], [TableRow(["name", "1,000,000", "2,000,000"])])
    assert screen(table, width=20) == ["          first", "name  1,000,000", "", "         second", "name  2,000,000"]


def test_a_column_to_copy_goes_last():
    table = DataTable(["log", "calls"], [TableRow([Styled("a/" * 20, kind="copy"), "3"])])
    assert screen(table, width=30) == ["calls  log", "    3  " + "a/" * 20]


def test_each_renderer_draws_its_own_blocks_and_nothing_empty():
    blocks = [
        Panel([Paragraph("first")]),
        Panel([None, DataTable(["a"], []), Paragraph("")], "empty"),
        Panel([Only("page", [Paragraph("paged")]), Fold("folded", [])]),
        Only("terminal", [Panel([Paragraph("typed")])]),
    ]
    document = Document("test", "Title", "lead", blocks, ["note"], [Panel([Code("next")])], "a hint")
    assert on_screen(document) == "Title  lead\n\nfirst\n\ntyped\n\nnote\na hint\n\nnext\n"
    body = html(document).split("<main>")[1].split("<script")[0]
    assert re.sub("<.*?>", " ", body).split() == ["first", "next", "paged", "folded", "note"]
    assert "empty" not in body


def test_ticks_are_round():
    assert ticks(1) == [0, 0.2, 0.4, 0.6, 0.8, 1]
    assert ticks(163_000) == [0, 50_000, 100_000, 150_000, 200_000]


def test_points_and_intervals_are_placed_in_percent():
    drawn = plot(Chart("", [Series("a", [(10, 0.5), (30, 1)], [(0.4, 0.6), (0.9, 1)])], y_format=percent, y_max=1))
    assert drawn.lines[0].points == [(0, 50), (100, 0)]
    assert drawn.lines[0].band == [(0, 60), (100, 10), (100, 0), (0, 40)]
    assert drawn.y_ticks[-1] == (0, "100%")
