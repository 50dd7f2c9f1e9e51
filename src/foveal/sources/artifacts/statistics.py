"""A column in a few lines. Whatever is not counted as a number is named, and an ambiguous column gets both readings."""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import accumulate
from operator import mul

from foveal.sources.paging import label

_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_DRESSED = re.compile(r"([-+(]?)([$€£¥₹]?) ?(-?)(\d(?:[\d.,' ]*\d)?|[.,]\d+) ?([$€£¥₹%]|[^\W\d_]{1,4}|)([-)]?)")
_GROUPED = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3}|\d*)(?:\.\d+)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d*)(?:,\d+)?"),
}
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:[T ]\d\d:.*)?")
_COMMONEST = 5
_LONGEST_NUMBER = 400  # Characters. Any float fits; far more digits would stall the patterns and overflow a sum.

Reading = dict[str, dict[str, Decimal]]
"""For each unit, the cells that are numbers in it, with their values."""


def summarise(cells: list[str], separator: str) -> str:
    counts = Counter(map(partial(unicodedata.normalize, "NFC"), cells))
    empty = counts.pop("", 0)
    lines = [f"{len(cells):,} rows, {empty:,} empty, {len(counts):,} distinct values"]
    readings = _readings(counts, separator)
    for mark, reading in readings.items():
        condition = f"If {mark!r} is the decimal mark (the file does not settle it): " if len(readings) > 1 else ""
        lines += (condition + line for line in _figures(reading, counts))
    if readings:
        numbers = set[str]().union(*next(iter(readings.values())).values())
        if others := Counter({cell: count for cell, count in counts.items() if cell not in numbers}):
            lines.append(f"Not numbers, so left out: {others.total():,}, such as {_commonest(others)}")
    elif counts and all(map(_ISO_DATE.fullmatch, counts)):
        lines.append(f"From {min(counts)} to {max(counts)}")
    if counts and (not readings or len(counts) < counts.total()):
        lines.append(f"Commonest: {_commonest(counts)}")
    return "\n".join(lines)


def _readings(counts: Counter[str], separator: str) -> dict[str, Reading]:
    """By decimal mark: none for a column of words, two when the cells fit both marks and differ by it."""
    point = _read(counts, ".")
    readings = {".": point}
    # Where commas part the cells, a bare point is a decimal point.
    if separator != "," or any("," in cell for cell in counts):
        comma = _read(counts, ",")
        if _size(comma) > _size(point):
            readings = {",": comma}
        elif _size(comma) == _size(point) and comma != point:
            readings[","] = comma
    return {mark: found for mark, found in readings.items() if found and 2 * _size(found) >= len(counts)}


def _read(counts: Counter[str], mark: str) -> Reading:
    reading: Reading = {}
    for cell in counts:
        if len(cell) > _LONGEST_NUMBER:
            continue
        if mark == "." and _PLAIN.fullmatch(cell):  # Nearly every number, so it goes the short way.
            reading.setdefault("", {})[cell] = Decimal(cell)
        elif number := _number(cell, mark):
            reading.setdefault(number[1], {})[cell] = number[0]
    return reading


def _size(reading: Reading) -> int:
    return sum(map(len, reading.values()))


def _number(cell: str, mark: str) -> tuple[Decimal, str] | None:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    other = "," if mark == "." else "."
    if other not in cell and _PLAIN.fullmatch(plain := cell.replace(mark, ".")):
        return Decimal(plain), ""
    if not (found := _DRESSED.fullmatch(cell)):
        return None
    before, currency, minus, digits, unit, after = found.groups()
    if (before == "(") != (after == ")") or not _GROUPED[mark].fullmatch(digits):
        return None
    value = Decimal(re.sub(f"[{other}' ]", "", digits).replace(mark, "."))
    return -value if before == "-" or minus or after else value, currency + unit


def _figures(reading: Reading, counts: Counter[str]) -> Iterator[str]:
    """A line for each unit, since dollars and euros do not add up. Decimal keeps sums of money exact."""
    for unit, numbers in reading.items():
        cells = sorted(numbers, key=numbers.__getitem__)
        values, repeats = [numbers[cell] for cell in cells], [counts[cell] for cell in cells]
        ranks = list(accumulate(repeats))
        size, total = ranks[-1], sum(map(mul, values, repeats), Decimal())
        middle = (values[bisect_left(ranks, rank)] for rank in ((size + 1) // 2, size // 2 + 1))
        median, mean = sum(middle, Decimal()) / 2, Decimal(f"{total / size:.12g}")
        figures = {"min": values[0], "max": values[-1], "mean": mean, "median": median, "sum": total}
        listed = ", ".join(f"{name} {figure.normalize():f}" for name, figure in figures.items())
        yield f"{size:,} number{'s' * (size > 1)}{f' in {unit}' if unit else ''}: {listed}"


def _commonest(counts: Counter[str]) -> str:
    return ", ".join(f'"{label(cell, 20)}" ({count:,})' for cell, count in counts.most_common(_COMMONEST))
