"""The artifacts on offer to a model, as a source."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path, PurePath
from threading import Lock
from typing import Annotated

from msgspec import Meta, Struct

from foveal.errors import InputError
from foveal.sources.artifacts.artifact import Artifact
from foveal.sources.base import Briefing, Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE, read_text, version_of
from foveal.sources.paging import Skip, fitting, label

_LARGEST_FILE = 256 * MEGABYTE
_HEADING = "Artifacts (use read_artifact):"


class _Query(Struct, frozen=True):
    name: str
    first: int = 1
    last: int = 0
    match: Annotated[str, Meta(description="Only lines that match this regex")] = ""
    column: Annotated[str, Meta(description="Match in this column only")] = ""
    stats: Annotated[str, Meta(description="Summarise this column over the chosen rows")] = ""
    skip: Skip = 0


class _File:
    """An artifact that follows its file."""

    def __init__(self, name: str, path: Path) -> None:
        self._name, self.path, self._lock = name, path, Lock()
        self._version = version_of(path)
        self._artifact = Artifact(name, read_text(path, _LARGEST_FILE))

    def current(self) -> Artifact:
        with self._lock:
            if (version := version_of(self.path)) != self._version:
                self._artifact, self._version = Artifact(self._name, read_text(self.path, _LARGEST_FILE)), version
            return self._artifact


class Artifacts:
    """Files are on offer in every scope. A result that was kept is on offer only in its own."""

    def __init__(self, *paths: str | os.PathLike[str]) -> None:
        self._files: dict[str, _File] = {}
        self._results: dict[str, dict[str, Artifact]] = {}
        for path in paths:
            self.add(path)

    def add(self, path: str | os.PathLike[str]) -> Artifact:
        """Offer a file under its name, with as many of its folders as tell it from the others."""
        path = Path(path).absolute()
        names = (PurePath(*path.parts[-depth:]).as_posix() for depth in range(1, len(path.parts) + 1))
        name = next(name for name in names if name not in self._files or self._files[name].path == path)
        self._files[name] = _File(name, path)
        return self._files[name].current()

    def keep(self, text: str, name: str = "result", scope: str = "") -> Artifact:
        """Hold a result in memory. Give the model `str()` of what comes back, in place of the text."""
        digest = sha256(text.encode(errors="replace")).hexdigest()[:8]
        artifact = Artifact(f"{digest}-{name}", text)
        self._results.setdefault(scope, {})[artifact.name] = artifact
        return artifact

    def get(self, name: str, scope: str = "") -> Artifact:
        if name in self._files:
            return self._files[name].current()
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
        return [typed_tool("read_artifact", description, _Query, self._answer)]

    def _describe(self, name: str) -> str:
        try:
            return str(self.get(name))
        except InputError:
            return f"{name}: cannot be read at present"

    def _answer(self, query: _Query, caller: Caller) -> str:
        artifact, room = self.get(query.name, caller.scope), caller.room
        if query.stats:
            return artifact.statistics(query.stats, query.match, query.column, query.first, query.last, room=room)
        if query.match:
            return artifact.search(query.match, query.column, query.first, query.last, room=room)
        return artifact.read(query.first, query.last, skip=query.skip, room=room)
