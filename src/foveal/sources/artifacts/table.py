"""Delimited text as people save it: any usual separator, a title above the header, empty rows, a row of totals."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from foveal.errors import InputError
from foveal.sources.paging import label

_SEPARATORS = "\t;|,"  # On a tie the rarer one wins: commas also turn up inside values.
_SAMPLE = 50
_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計):?")
_DATUM = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_QUOTED = '"(?:[^"]|"")*+"'

csv.field_size_limit(2**31 - 1)  # The default refuses a cell of over 128 KB.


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
