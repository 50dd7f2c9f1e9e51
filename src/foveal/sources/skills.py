"""`SKILL.md` folders. Each costs one line in view until the model loads it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.search.index import Index
from foveal.sources.base import Briefing, Caller, OwnTool
from foveal.sources.files import MEGABYTE, read_text, real, within
from foveal.sources.front_matter import split_front_matter
from foveal.sources.paging import NOTICE, Skip, fitting, label, page, split_lines
from foveal.sources.typed_tool import typed_tool

_HEADING = "Skills. When one fits the task, call load_skill before you start."
_DESCRIPTION_TOKENS = 300
_FILE_LIST_TOKENS = 200
_GENERATED = {".git", ".venv", "node_modules", "__pycache__"}


class Skill(Struct, frozen=True):
    name: str
    description: str
    text: str
    folder: Path

    def __str__(self) -> str:
        return f"- {self.name}: {self.description}"

    def files(self) -> list[str]:
        """What else the folder holds, by paths relative to it."""
        found = (Path(folder, name).relative_to(self.folder) for folder, names in _walk(self.folder) for name in names)
        return [path.as_posix() for path in found if path.as_posix().lower() != "skill.md" and not _is_hidden(path)]


class _Loading(Struct, frozen=True):
    name: Annotated[str, Meta(description="A skill's name, or words to search for one")]
    file: Annotated[str, Meta(description="One of the skill's other files")] = ""
    first: int = 1
    skip: Skip = 0


class Skills:
    """Every skill under the folders. Where two share a name, the later folder's wins."""

    def __init__(self, *folders: str | os.PathLike[str]) -> None:
        self.problems: list[str] = []
        """Each skill that was passed over, with the reason."""
        self._skills = {skill.name: skill for folder in folders for skill in self._find(Path(folder))}
        self._index = Index([f"{skill.name} {skill.description}" for skill in self])

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._skills.values())

    def __len__(self) -> int:
        return len(self._skills)

    def search(self, query: str, limit: int = 5) -> list[Skill]:
        skills = list(self)
        return [skills[hit.position] for hit in self._index.search(query, limit)]

    def load(self, name: str, file: str = "") -> str:
        """A skill's instructions, or another file of its folder."""
        if (skill := self._skills.get(name)) is None:
            raise InputError(f"There is no skill named {name!r}.")
        if not file:
            return skill.text
        path = within(skill.folder, file)
        if _is_hidden(path.relative_to(skill.folder)):
            raise InputError(f"{file} is hidden, and a skill's hidden files may hold its secrets.")
        return read_text(path, 16 * MEGABYTE)

    def brief(self, task: str, caller: Caller) -> Briefing:
        """Names and descriptions. When they do not all fit, those that match the task come first."""
        if not self._skills:
            return Briefing("")
        if count_text(text := "\n".join([_HEADING, *map(str, self)])) <= caller.room:
            return Briefing(text)
        ranked = list(dict.fromkeys([*self.search(task, len(self)), *self]))
        lines = fitting([_HEADING, *map(str, ranked)], caller.room - NOTICE)
        rest = tuple(skill.name for skill in ranked[max(len(lines) - 1, 0) :])
        more = f"[{len(rest)} more: give load_skill words to search for]"
        return Briefing("\n".join([*lines, more]) if lines else "", rest)

    def tools(self) -> Sequence[OwnTool]:
        description = "Load a skill's instructions, or one of its files."
        return [typed_tool("load_skill", description, _Loading, self._load)] if self._skills else []

    def _load(self, asked: _Loading, caller: Caller) -> str:
        if (skill := self._skills.get(asked.name)) is None:
            nearest = map(str, self.search(asked.name) or self)
            return "\n".join(fitting(["No skill has that name. Load one of these:", *nearest], caller.room))
        files = [] if asked.file or asked.first > 1 else skill.files()
        listing = f"\n[Its other files: {label(', '.join(files), min(_FILE_LIST_TOKENS, caller.room // 4))}]"
        listing = listing if files else ""
        lines = split_lines(self.load(skill.name, asked.file))
        return page(lines, caller.room - count_text(listing), asked.first, skip=asked.skip, numbered=False) + listing

    def _find(self, top: Path) -> Iterator[Skill]:
        if not top.is_dir():
            raise InputError(f"{top} is not a folder of skills.")
        for folder, names in _walk(top, stop_at="skill.md"):
            for name in names:
                if name.lower() == "skill.md":
                    try:
                        yield _read_skill(real(folder), name)
                    except InputError as error:
                        self.problems.append(f"The skill in {folder} was passed over: {str(error).rstrip('.')}.")


def _read_skill(folder: Path, file: str) -> Skill:
    settings, text = split_front_matter(read_text(within(folder, file), MEGABYTE))
    if not (description := label(str(settings.get("description") or ""), _DESCRIPTION_TOKENS)):
        raise InputError(f"{file} must open with a `description:` between two `---` lines")
    return Skill(label(str(settings.get("name") or folder.name), 30), description, text.strip(), folder)


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _walk(top: Path, stop_at: str = "") -> Iterator[tuple[str, list[str]]]:
    """Folders and their files, in order, going no deeper than a folder that holds `stop_at`.

    Skills are often installed as links, so a link is entered when it leads straight to one.
    """
    for folder, children, names in os.walk(top):
        yield folder, sorted(names)
        stop = stop_at in map(str.lower, names)
        children[:] = [] if stop else sorted(set(children) - _GENERATED)
        for child in children:
            if stop_at and (link := Path(folder, child)).is_symlink() and (link / "SKILL.md").is_file():
                yield str(link), ["SKILL.md"]
