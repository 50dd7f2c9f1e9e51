"""The flags that commands share, and argument types for numbers and dates as people type them: 32k, 5m, 7d."""

import argparse
import math
import re
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path


def add_outputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of the screen")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write one offline page")


def add_no_content(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-content", action="store_true", help="leave out all text, paths and names, for sharing")


def add_any_of(parser: argparse.ArgumentParser, noun: str, choices: Collection[str]) -> None:
    """A list that may be empty, which argparse's own `choices` refuses before Python 3.12."""
    listed = ", ".join(choices)

    def choice(name: str) -> str:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {listed}")
        return name

    parser.add_argument(
        f"{noun}s", nargs="*", type=choice, metavar=noun.upper(), help=f"any of {listed} (default: all)"
    )


def positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def number_up_to(most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= float(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to {most:g}")
        return float(text)

    return number


def names(flags: Sequence[str] | None) -> list[str]:
    """The names in a flag that may be repeated, or hold several with commas."""
    return [name for flag in flags or () for name in flag.replace(",", " ").split()]


def tokens(text: str) -> int:
    ambiguous = "." in text and text[-1].isdigit()  # In much of the world, 32.000 means thousands.
    if ambiguous or not 1 <= (count := _scaled(text, {"": 1, "k": 1_000, "m": 1_000_000})) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of tokens, such as 32000 or 32k")
    return round(count)


def token_counts(text: str) -> list[int]:
    """Several, with commas. A comma before three digits and no unit marks thousands."""
    return [tokens(each) for each in re.split(r",(?!\d{3}(?:,|$))", text.strip())]


def seconds(text: str) -> float:
    if not 0 <= (length := _scaled(text, {"": 1, "s": 1, "m": 60, "h": 3_600})) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time, such as 300, 5m or 1h")
    return length


def fraction(text: str) -> float:
    if not 0 <= (ratio := _scaled(text, {"": 1, "x": 1})) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a ratio from 0 to 1, such as 0.05")
    return ratio


def since(text: str) -> float:
    """Seconds since the epoch at which a day or a month begins, on this machine's clock."""
    return _span(text)[0]


def until(text: str) -> float:
    """Those at which it is over."""
    return _span(text)[1]


def _span(text: str) -> tuple[float, float]:
    words = re.sub(r"(?<=\d)/(?=\d)", "-", text.strip().lower())
    words = {"today": "0d", "yesterday": "1d"}.get(words, words)
    try:
        if ago := re.fullmatch(r"(\d{1,4}) ?([dw])", words):
            first = last = date.today() - timedelta(int(ago[1]) * (7 if ago[2] == "w" else 1))
        elif month := re.fullmatch(r"(\d{4})-(\d\d?)", words):
            first = date(int(month[1]), int(month[2]), 1)
            last = (first + timedelta(31)).replace(day=1) - timedelta(1)
        elif day := re.fullmatch(r"(\d{4})-(\d\d?)-(\d\d?)|(\d{4})(\d\d)(\d\d)", words):
            first = last = date(*map(int, filter(None, day.groups())))
        else:
            return (moment := datetime.fromisoformat(words.upper()).timestamp()), moment
        return datetime.combine(first, time()).timestamp(), datetime.combine(last + timedelta(1), time()).timestamp()
    except (ValueError, OverflowError, OSError):
        examples = "2027-01-31, 2027-01, 2027-01-31T09:00, yesterday or 7d"
        raise argparse.ArgumentTypeError(f"{text!r} is not a date, such as {examples}") from None


def _scaled(text: str, units: dict[str, int]) -> float:
    found = re.fullmatch(r"(\d*\.?\d{1,15})\s*([a-z]?)", re.sub(r"[_,](?=\d{3}(?!\d))", "", text.strip().lower()))
    return float(found[1]) * units[found[2]] if found and found[2] in units else math.nan
