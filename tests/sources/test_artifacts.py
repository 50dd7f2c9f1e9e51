import re

import pytest

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources import patterns
from foveal.sources.artifacts import Artifact, Artifacts
from foveal.sources.base import Caller

CLEAN = "id,name,amount\n1,Ana,1234.5\n2,Bo,-15\n3,Cy,0.25\n"
FIGURES = "3 numbers: min -15, max 1234.5, mean 406.583333333, median 0.25, sum 1219.75"


def ask(artifacts, room=4_000, scope="", **query):
    return artifacts.tools()[0].run(query, Caller(scope, room=room))


def test_180_000_rows_cost_under_100_tokens_and_any_row_can_be_fetched(tmp_path):
    rows = [f"{n},customer {n % 977},{['north', 'south'][n % 2]},{n % 1000}.10" for n in range(1, 180_001)]
    (tmp_path / "orders.csv").write_text("\n".join(["order,customer,region,amount", *rows]))
    artifacts = Artifacts(tmp_path / "orders.csv")
    view = artifacts.brief("", Caller()).text
    assert "orders.csv: 180,000 rows, 4 columns (order, customer, region, amount)" in view
    assert count_text(view) < 100
    for number in (*range(1, 180_000, 997), 180_000):
        assert ask(artifacts, name="orders.csv", first=number, last=number).endswith(f"\n{number}: {rows[number - 1]}")
    assert ask(artifacts, name="orders.csv", match="^123456$", column="Order").endswith(rows[123_455])
    assert "sum 45009000" in ask(artifacts, name="orders.csv", stats="amount", match="SOUTH", column="region")
    many = ask(artifacts, 500, name="orders.csv", match="north")
    assert many.startswith("90,000 rows match.")
    assert count_text(many) <= 500


def test_a_very_wide_table_is_still_described_in_under_100_tokens():
    header = ",".join(f"measurement_{number}" for number in range(3_000))
    wide = Artifact("wide.csv", f"{header}\n{','.join(['7'] * 3_000)}")
    assert count_text(str(wide)) < 100
    assert "sum 7" in wide.statistics("measurement_2999")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("Ana", '"Ana,\n\n""A"""').replace("Bo", 'Bo 5"'),
        CLEAN.replace("1234.5", '"1,234.50"').replace("-15", "(15)"),
        CLEAN.replace("-15", "−15").replace("0.25", "2.5e-1"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        f"Sales, first quarter\n\n{CLEAN}",
        f"```csv\n{CLEAN}```\n",
        f"{CLEAN}Total,,1219.75\n",
        CLEAN.replace("id,name,amount", ",Name, AMOUNT "),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_figures(text):
    assert FIGURES in Artifact("sales.CSV", text).statistics("amount")


def test_a_table_with_no_header_keeps_its_first_row():
    assert FIGURES in Artifact("a.csv", CLEAN.partition("\n")[2]).statistics("3")


def test_what_is_not_a_number_is_named_and_units_are_not_added_together():
    summary = Artifact("a.csv", "n,cost\na,$5\nb,$7\nc,€1\nd,n/a\ne,\n").statistics("cost")
    assert "2 numbers in $: min 5, max 7, mean 6, median 6, sum 12\n1 number in €" in summary
    assert '1, such as "n/a"' in summary
    assert "1 empty" in summary


def test_an_ambiguous_column_gets_both_readings():
    summary = Artifact("a.csv", "n;size\na;1.234\nb;2\n").statistics("size")
    assert re.search(r"If '\.'.*sum 3\.234\nIf ','.*sum 1236", summary)


def test_an_unclosed_quote_is_named_and_the_lines_stay_readable():
    broken = Artifact("a.csv", 'a,b\n1,"open\n2,x\n')
    assert broken.read(3) == "3: 2,x"
    with pytest.raises(InputError, match="line 2 is never closed"):
        broken.statistics("a")


def test_one_huge_line_can_be_searched_and_read_whole():
    line = "".join(f'{{"é{number}":"😀"}},' for number in range(6_000))
    artifact, pieces, skip = Artifact("a.json", line), [], 0
    assert '"é5432"' in artifact.search("é5432")
    assert artifact.search('^{"é5432').startswith("0 lines")
    while skip is not None:
        piece, _, notice = artifact.read(skip=skip).partition("\n")
        pieces.append(piece.removeprefix("1: "))
        skip = int(notice.rpartition("=")[2][:-1]) if notice else None
    assert "".join(pieces) == line


@pytest.mark.timeout(30)
@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)*b", "(.*a){30}x"])
def test_a_pattern_that_would_backtrack_for_ever_just_answers(pattern):
    assert Artifact("a.log", ("a" * 5_000 + "!\n") * 50).search(pattern) == "0 lines match."


@pytest.mark.parametrize("pattern", ["^b$", r"\Ab\z", "(?-m)^b$", r"a\s+b|\bB\b"])
def test_a_pattern_sees_one_line_at_a_time(pattern):
    assert Artifact("a.log", "a\nb\nabc").search(pattern).endswith("match.\n2: b")


@pytest.mark.parametrize(
    ("pattern", "start"),
    [("a$", None), ("^b", None), (r"\Ba\b", None), ("^[^x]", None), ("ab$", 50_000), (r"^x\w", 0), ("a{3}B", 49_998)],
)
def test_the_edges_of_a_window_are_not_those_of_a_long_line(pattern, start):
    line, wanted = "x" + "a" * 50_000 + "b", patterns.Pattern(pattern)
    assert (wanted.start(line) if list(wanted.find([line])) else None) == start


@pytest.mark.parametrize(
    "pattern", [r"\p{Lu}[[:digit:]]{2}", r"(?P<x>É)(?:\d){2}", '^{"é', r"\"\x{e9}", "e\u0301", r"\d{1,2}\/}"]
)
def test_the_usual_syntax_is_understood(pattern):
    assert list(patterns.Pattern(pattern).find(["no", '{"é12/}'])) == [1]


def test_searches_with_one_pattern_share_its_time(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.01)
    pattern = patterns.Pattern("b")
    with pytest.raises(InputError, match="simpler pattern"):
        any(list(pattern.find(["a"])) for _ in range(1_000_000))


def test_a_search_stops_at_its_deadline(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.0)
    with pytest.raises(InputError, match="simpler pattern"):
        Artifact("a.log", "a" * 100_000).search("b")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"match": "(?=a)"}, "lookaround"),
        ({"match": "a)(b"}, "unopened group"),
        ({"match": ".{1000}" * 5}, "too large"),
        ({"match": "((a{99}){99}){99}"}, "too large"),
        ({"first": 4}, "from 1 to 3"),
        ({"stats": "cost"}, "1 id, 2 name, 3 amount"),
        ({"name": "/etc/passwd"}, "On offer: a.csv"),
    ],
)
def test_a_wrong_query_says_what_to_correct(tmp_path, query, cause):
    (tmp_path / "a.csv").write_text(CLEAN)
    with pytest.raises(InputError, match=cause):
        ask(Artifacts(tmp_path / "a.csv"), **{"name": "a.csv"} | query)


def test_an_artifact_follows_its_file_and_namesakes_are_told_apart(tmp_path):
    for folder in ("x", "y"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "log").write_text(folder)
    artifacts = Artifacts(tmp_path / "x/log", tmp_path / "y/log")
    (tmp_path / "x/log").write_text("changed")
    assert (ask(artifacts, name="log"), ask(artifacts, name="y/log")) == ("1: changed", "1: y")


def test_a_kept_result_stays_in_its_scope():
    artifacts = Artifacts()
    name = artifacts.keep("private \ud800", scope="ana").name
    assert ask(artifacts, scope="ana", name=name) == "1: private \ufffd"
    with pytest.raises(InputError, match="On offer: none"):
        ask(artifacts, scope="bo", name=name)
    artifacts.forget("ana")
    with pytest.raises(InputError, match="On offer: none"):
        ask(artifacts, scope="ana", name=name)
