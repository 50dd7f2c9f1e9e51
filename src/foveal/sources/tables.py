"""Delimited text as people save it, and a summary of one column.

A table may have any usual separator, a title above the header, empty rows and a row of totals. A summary names
whatever it does not count as a number, and gives both readings of a column whose decimal mark is ambiguous.
"""

import csv
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import accumulate, islice
from operator import mul

from msgspec import Struct

from foveal.errors import InputError
from foveal.sources.paging import label

_SEPARATORS = "\t;|,"  # On a tie the rarer one wins: commas also turn up inside values.
_SAMPLE = 50
_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計):?")
_DATUM = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_QUOTED = '"(?:[^"]|"")*+"'
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_WITH_UNIT = re.compile(r"([-+(]?)([$€£¥₹]?) ?(-?)(\d(?:[\d.,' ]*\d)?|[.,]\d+) ?([$€£¥₹%]|[^\W\d_]{1,4}|)([-)]?)")
_GROUPED = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3}|\d*)(?:\.\d+)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d*)(?:,\d+)?"),
}
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:[T ]\d\d:.*)?")
_COMMONEST = 5
_LONGEST_NUMBER = 400  # Characters. Any float fits; far more digits would stall the patterns and overflow a sum.

csv.field_size_limit(2**31 - 1)  # The default refuses a cell of over 128 KB.

Reading = dict[str, dict[str, Decimal]]
"""For each unit, the cells that are numbers in it, with their values."""


class Table(Struct, frozen=True):
    columns: tuple[str, ...]
    header: str
    rows: list[str]
    """Each as it stands in the file. Cells are split only when asked for, which is faster and far smaller."""
    separator: str
    preamble: tuple[str, ...] = ()
    """The lines above the header."""

    def column(self, name: str) -> int:
        """A column's position, from its name in any case or spacing, or its number from 1."""
        for spelling in (str, _folded):
            found = [index for index, column in enumerate(self.columns) if spelling(column) == spelling(name)]
            if len(found) == 1:
                return found[0]
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self.columns):
            return int(name) - 1
        listed = label(", ".join(f"{number} {column}" for number, column in enumerate(self.columns, 1)), 500)
        raise InputError(f"No single column is named {name!r}. Give a name or number from: {listed}")

    def cells(self, column: int, numbers: Iterable[int]) -> list[str]:
        """One column of the rows with these numbers, from 1."""
        rows = _split((self.rows[number - 1] for number in numbers), self.separator)
        return [row[column].strip() if column < len(row) else "" for row in rows]

    def ends_in_totals(self) -> bool:
        last = next(_split(self.rows[-1:], self.separator), [])
        return bool(_TOTAL.fullmatch(next(filter(None, map(str.strip, last)), "")))


def read_table(lines: list[str]) -> Table | None:
    """None when there are no rows. Raises `InputError` for a quote that is never closed."""
    if lines and lines[0].startswith("```"):
        lines = [line for line in lines if not line.startswith("```")]
    separator = max(_SEPARATORS, key=lambda each: _agreement(lines, each))
    blank = f' \t"{separator}'
    records = [record for record in _records(lines, separator) if record.strip(blank)]
    if not records:
        return None
    sample = [[cell.strip() for cell in row] for row in _split(records[:_SAMPLE], separator)]
    at = _header_position(sample)
    columns = sample[at][: max(map(_width, sample[at:]))]
    if _DATUM.fullmatch(columns[0] if columns else ""):  # A number or a date opens a row, not a header.
        numbers = tuple(str(number) for number in range(1, len(columns) + 1))
        return Table(numbers, separator.join(numbers), records[at:], separator, tuple(records[:at]))
    return Table(tuple(columns), records[at], records[at + 1 :], separator, tuple(records[:at]))


def _split(records: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(records, delimiter=separator, skipinitialspace=True)


def _records(lines: list[str], separator: str) -> Iterator[str]:
    """The lines, joined where a quoted value spans several."""
    end = re.escape(separator)
    cell = f'(?: *+{_QUOTED}|(?! *"))[^{end}]*+'
    closed = re.compile(f"{cell}(?:{end}{cell})*+").fullmatch
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if '"' not in line or closed(line):
            yield line
            continue
        parts = [line]
        for _, following in numbered:
            parts.append(following)
            if '"' in following and closed(f'"{following}'):
                break
        else:
            raise InputError(f"the quote that opens on line {number} is never closed")
        yield "\n".join(parts)


def _agreement(lines: list[str], separator: str) -> int:
    """How many of the first rows this separator splits into the same number of cells, if more than one."""
    widths = Counter(len(row) for row in islice(_split(lines[: _SAMPLE * 20], separator), _SAMPLE) if len(row) > 1)
    return max(widths.values(), default=0)


def _header_position(rows: list[list[str]]) -> int:
    """The first row that is about as wide and as full as those below. Titles and group names are sparser."""
    usual_width = Counter(map(_width, rows[len(rows) // 2 :])).most_common(1)[0][0]
    fullest = max(sum(map(bool, row)) for row in rows)
    for index, row in enumerate(rows):
        # One name may be missing: data frames leave their index column unnamed.
        named = sum(map(bool, row)) + (not row[0])
        if _width(row) >= usual_width and named >= min(usual_width, fullest) * 0.75:
            return index
    return 0


def _width(row: list[str]) -> int:
    return max((index for index, cell in enumerate(row, 1) if cell), default=0)


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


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
    if not (found := _WITH_UNIT.fullmatch(cell)):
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
