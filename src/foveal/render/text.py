"""Words and numbers for people: a log's text made safe to print, and figures written one way everywhere."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import groupby

NO_FIGURE = "–"
"""Stands for a figure that is not known. It is never written as zero."""

# Control characters (which start terminal escapes), lone surrogates, and the marks that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ERRORS_SHOWN = 3
_BLOCKS = "▁▂▃▄▅▆▇█"


def safe(text: str) -> str:
    """The text with every character that could act on a terminal written out, as in `\\x1b`. Lines and tabs stay."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def flat(text: str) -> str:
    """Safe text on a single line, with its spaces as they are."""
    return safe(text).replace("\n", " ").replace("\t", " ")


def one_line(text: str, width: int = 200) -> str:
    """Safe text on a single line of at most `width` characters."""
    line = safe(" ".join(text.split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def compact(number: float) -> str:
    """Three significant digits at most: 812, 4.2k, 63.1k, 184k, 12.7M."""
    rounded = float(f"{number:.3g}")
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(rounded) >= size:
            return f"{rounded / size:g}{unit}"
    return f"{number:.0f}"


def money(dollars: float | None) -> str:
    """Cents, or two significant digits below ten cents, so that a small cost never reads as free."""
    if dollars is None:
        return NO_FIGURE
    sign, size = "-" if dollars < 0 else "", abs(dollars)
    if 0 < size < 0.0001:
        return f"{sign}<$0.0001"
    return f"{sign}${size:,.{2 if size >= 0.1 or not size else 3 if size >= 0.01 else 4}f}"


def percent(share: float | None) -> str:
    """Whole percents, but never 0% for something or 100% for less than all."""
    if share is None:
        return NO_FIGURE
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def pasteable(path: str) -> str:
    """A path as a shell takes it back. A control character, which could act on the terminal, is written out."""
    if safe(path) == path and path.isprintable():
        return shlex.quote(f"./{path}" if path.startswith("-") else path)
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(path))
    return f"$'{''.join(escaped)}'"


def net(paid: float, whole: float, *, in_dollars: bool = True) -> str:
    """A bill against the one without Foveal: `$3.10 in place of $4.00, 22% less`."""
    change = f"{percent(abs(1 - paid / whole))} {'more' if paid > whole else 'less'}" if whole else "no change"
    return f"{money(paid)} in place of {money(whole)}, {change}" if in_dollars else change


def times(ratio: float | None, digits: int = 2) -> str:
    return NO_FIGURE if ratio is None else f"{ratio:,.{digits}f}×"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def call_numbers(numbers: Sequence[int], most: int = 4) -> str:
    """Such as `calls 3, 9`. Adjacent numbers are joined into a range."""
    distinct = sorted(set(numbers))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(distinct), lambda pair: pair[1] - pair[0])]
    spans = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"call{'s' * (len(distinct) > 1)} {', '.join(spans[:most])}{'…' * (len(spans) > most)}" if spans else ""


def dotted(*parts: str | None) -> str:
    """Those that are not empty, with a dot between them."""
    return " · ".join(filter(None, parts))


def commonest_errors(errors: Mapping[str, int]) -> list[str]:
    """From counts in falling order: a line for each of the first few, and one for all the others."""
    counted = list(errors.items())
    shown = [f"{plural(count, 'error')}: {one_line(error, 400)}" for error, count in counted[:_ERRORS_SHOWN]]
    others = sum(count for _, count in counted[_ERRORS_SHOWN:])
    return [*shown, f"{plural(others, 'other error')}."] if others else shown


def sparkline(values: list[int], width: int, top: int = 0) -> str:
    """The values as block characters. Where several share a character, it shows the largest.

    Curves that are given the same `top` share a scale.
    """
    columns, top = min(width, len(values)), top or max(values, default=0) or 1
    peaks = (max(values[len(values) * at // columns : len(values) * (at + 1) // columns]) for at in range(columns))
    return "".join(_BLOCKS[round(peak / top * (len(_BLOCKS) - 1))] for peak in peaks)
