import pytest

from foveal.render.text import compact, money, one_line, percent, plural, safe, sparkline


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2Jgone", r"\x1b[2Jgone"),
        ("\x9b31m", r"\x9b31m"),
        ("over\rwritten", r"over\rwritten"),
        ("a\u202eb", r"a\u202eb"),
        ("half \ud83d", r"half \ud83d"),
        ("one\r\ntwo\tünï 👩‍💻", "one\ntwo\tünï 👩‍💻"),
    ],
)
def test_what_could_act_on_a_terminal_is_written_out(text, shown):
    assert safe(text) == shown


def test_one_line_joins_and_clips():
    assert one_line("a\n  b\tc") == "a b c"
    assert one_line("x" * 50, 10) == "xxxxxxxxx…"


def test_compact_numbers():
    numbers = [0, 812, 999.7, 4_210, 63_149, 184_400, 999_600, 12_700_000, 3e9, -4_210]
    assert [compact(n) for n in numbers] == ["0", "812", "1k", "4.21k", "63.1k", "184k", "1M", "12.7M", "3B", "-4.21k"]


def test_a_small_or_unknown_cost_never_reads_as_free():
    amounts = [None, 0, 0.00001, 0.0042, 0.042, 1234.5, -2]
    assert [money(n) for n in amounts] == ["–", "$0.00", "<$0.0001", "$0.0042", "$0.042", "$1,234.50", "-$2.00"]


def test_percent_does_not_round_to_nothing_or_everything():
    assert [percent(n) for n in (None, 0, 0.001, 0.5, 0.999, 1)] == ["–", "0%", "<1%", "50%", ">99%", "100%"]


def test_plural():
    assert [plural(1, "call"), plural(4220, "call")] == ["1 call", "4,220 calls"]


def test_a_sparkline_keeps_its_peaks():
    assert sparkline([0, 0, 7, 0, 0, 1], 3) == "▁█▂"
    assert sparkline([], 10) == ""
