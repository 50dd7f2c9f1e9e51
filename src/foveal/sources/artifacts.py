"""Large files and results that stay outside the window. The model sees one line, and asks for the parts it needs."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path, PurePath
from threading import Lock
from typing import Annotated

from msgspec import Meta

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources.base import USUAL_ROOM, Briefing, Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE, read_text, version_of, with_newlines
from foveal.sources.paging import NOTICE, Skip, fitting, label, line_range, page, split_lines
from foveal.sources.patterns import Pattern
from foveal.sources.tables import Table, read_table, summarise
from foveal.wire.fields import well_formed

_TABLE_SUFFIXES = (".csv", ".tsv", ".psv")
_LONG_LINE, _LEAD_IN = 600, 200
_LARGEST_FILE = 256 * MEGABYTE
_HEADING = "Artifacts (use read_artifact):"
_Match = Annotated[str, Meta(description="Only lines that match this regex")]
_Column = Annotated[str, Meta(description="Match in this column only")]
_Stats = Annotated[str, Meta(description="Summarise this column over the chosen rows")]


class Artifact:
    """A table if its name says so, and otherwise lines of text. Rows and lines count from 1; `last=0` is the end."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.lines = split_lines(with_newlines(well_formed(text)))
        """The lines of a text, or the rows below a table's header."""
        self._table: Table | None = None
        self._flaw = ""
        if PurePath(name).suffix.lower() in _TABLE_SUFFIXES:
            try:
                self._table = read_table(self.lines)
            except InputError as error:
                self._flaw = f" (not read as a table: {error})"
        if self._table:
            self.lines = self._table.rows

    def __str__(self) -> str:
        """All that the model sees until it asks."""
        if table := self._table:
            columns = label(", ".join(table.columns), 45)
            return f"{self.name}: {len(self.lines):,} rows, {len(table.columns):,} columns ({columns})"
        opening = label(next(filter(str.strip, self.lines), ""), 25)
        return f"{self.name}: {len(self.lines):,} lines{self._flaw}" + (f', from "{opening}"' if opening else "")

    def read(self, first: int = 1, last: int = 0, *, skip: int = 0, room: int = USUAL_ROOM) -> str:
        heading = self._heading(room, with_preamble=first <= 1)
        return heading + page(self.lines, room - count_text(heading), first, skip, last=last, numbered=True)

    def search(self, pattern: str, column: str = "", first: int = 1, last: int = 0, *, room: int = USUAL_ROOM) -> str:
        """How many lines match, and as many of them as fit. With `column`, only that cell is searched."""
        wanted = Pattern(pattern)
        found = self._find(wanted, column, line_range(len(self.lines), first, last))
        heading = f"{len(found):,} {'rows' if self._table else 'lines'} match.\n{self._heading(room) if found else ''}"
        excerpts = (self._excerpt(number, None if column else wanted) for number in found)
        shown = fitting(excerpts, room - NOTICE - count_text(heading))
        if len(shown) < len(found):
            shown.append(f"[{len(found) - len(shown):,} more: ask again with first={found[len(shown)]}]")
        return (heading + "\n".join(shown)).rstrip("\n")

    def statistics(
        self, of: str, pattern: str = "", column: str = "", first: int = 1, last: int = 0, *, room: int = USUAL_ROOM
    ) -> str:
        """A summary of the column `of`, over the rows that `search` would find."""
        table = self._as_table()
        position = table.column(of)
        numbers: Sequence[int] = line_range(len(self.lines), first, last)
        if pattern:
            numbers = self._find(Pattern(pattern), column, numbers)
        heading = f"{label(table.columns[position], 30)}: "
        if numbers and numbers[-1] == len(self.lines) and table.ends_in_totals():
            heading, numbers = f"Row {numbers[-1]} holds totals, so it is left out.\n{heading}", numbers[:-1]
        lines = split_lines(heading + summarise(table.cells(position, numbers), table.separator))
        shown = fitting(lines, room - NOTICE)
        return "\n".join(shown if shown == lines else [*shown, "[More figures did not fit: ask about fewer rows]"])

    def _find(self, pattern: Pattern, column: str, numbers: Sequence[int]) -> list[int]:
        if column:
            table = self._as_table()
            texts = table.cells(table.column(column), numbers)
        else:
            texts = [self.lines[number - 1] for number in numbers]
        return [numbers[position] for position in pattern.find(texts)]

    def _as_table(self) -> Table:
        if self._table is None:
            raise InputError(f"{self.name} has no columns{self._flaw}. Ask for lines or matches.")
        return self._table

    def _heading(self, room: int, *, with_preamble: bool = False) -> str:
        if not (table := self._table):
            return ""
        above = f"Above the header: {label(' / '.join(table.preamble), room // 8)}\n"
        header = table.header if fitting([table.header], room // 3) else label(table.header, room // 3)
        return f"{above if with_preamble and table.preamble else ''}row: {header}\n"

    def _excerpt(self, number: int, around: Pattern | None) -> str:
        line = self.lines[number - 1]
        if len(line) <= _LONG_LINE:
            return f"{number}: {line}"
        skip = max(around.start(line) - _LEAD_IN, 0) if around else 0
        return f"{number} (part, from skip={skip}): {line[skip : skip + _LONG_LINE]}"


class Artifacts:
    """Files are on offer in every scope. A result that was kept is on offer only in its own."""

    def __init__(self, *paths: str | os.PathLike[str]) -> None:
        self._files: dict[str, Path] = {}
        self._loaded: dict[str, tuple[object, Artifact]] = {}
        self._lock = Lock()
        self._results: dict[str, dict[str, Artifact]] = {}
        for path in paths:
            self.add(path)

    def add(self, path: str | os.PathLike[str]) -> Artifact:
        """Offer a file under its name, with as many of its folders as tell it from the others."""
        path = Path(path).absolute()
        names = (PurePath(*path.parts[-depth:]).as_posix() for depth in range(1, len(path.parts) + 1))
        name = next(name for name in names if self._files.get(name, path) == path)
        artifact, self._files[name] = self._current(name, path), path
        return artifact

    def keep(self, text: str, name: str = "result", scope: str = "") -> Artifact:
        """Hold a result in memory. Give the model `str()` of what comes back, in place of the text."""
        digest = sha256(text.encode(errors="replace")).hexdigest()[:8]
        artifact = Artifact(f"{digest}-{name}", text)
        self._results.setdefault(scope, {})[artifact.name] = artifact
        return artifact

    def get(self, name: str, scope: str = "") -> Artifact:
        if name in self._files:
            return self._current(name, self._files[name])
        results = self._results.get(scope, {})
        if name not in results:
            known = label(", ".join([*self._files, *results]), 200) or "none"
            raise InputError(f"There is no artifact named {name!r}. On offer: {known}.")
        return results[name]

    def forget(self, scope: str) -> None:
        self._results.pop(scope, None)

    def brief(self, task: str, caller: Caller) -> Briefing:
        """A line for each file. A kept result is described where it arose, in its own conversation."""
        names = list(self._files)
        lines = fitting([_HEADING, *map(self._describe, names)], caller.room)[1:]
        return Briefing("\n".join([_HEADING, *lines]) if lines else "", tuple(names[len(lines) :]))

    def tools(self) -> Sequence[OwnTool]:
        description = "Read an artifact's lines or rows, search them, or get a column's statistics."
        return [typed_tool("read_artifact", description, self._answer)]

    def _current(self, name: str, path: Path) -> Artifact:
        """A file is read again once it has changed."""
        with self._lock:
            version = path, version_of(path)
            if name not in self._loaded or self._loaded[name][0] != version:
                self._loaded[name] = version, Artifact(name, read_text(path, _LARGEST_FILE))
            return self._loaded[name][1]

    def _describe(self, name: str) -> str:
        try:
            return str(self.get(name))
        except InputError:
            return f"{name}: cannot be read at present"

    def _answer(
        self,
        caller: Caller,
        name: str,
        first: int = 1,
        last: int = 0,
        match: _Match = "",
        column: _Column = "",
        stats: _Stats = "",
        skip: Skip = 0,
    ) -> str:
        artifact, room = self.get(name, caller.scope), caller.room
        if stats:
            return artifact.statistics(stats, match, column, first, last, room=room)
        if match:
            return artifact.search(match, column, first, last, room=room)
        return artifact.read(first, last, skip=skip, room=room)
