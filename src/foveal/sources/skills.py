"""`SKILL.md` folders. Each costs one line in view until the model loads it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.search.index import Index
from foveal.sources.base import Briefing, Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE, read_text, real, visible_files, within
from foveal.sources.markdown import split_front_matter
from foveal.sources.paging import NOTICE, Skip, fitting, label, page, split_lines

_HEADING = "Skills. When one fits the task, call load_skill before you start."
_DESCRIPTION_TOKENS = 300
_FILE_LIST_TOKENS = 200
_GENERATED = {".git", ".venv", "node_modules", "__pycache__"}
_Name = Annotated[str, Meta(description="A skill's name, or words to search for one")]
_File = Annotated[str, Meta(description="One of the skill's other files")]


class Skill(Struct, frozen=True):
    name: str
    description: str
    text: str
    folder: Path

    def __str__(self) -> str:
        return f"- {self.name}: {self.description}"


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
        if any(part.startswith(".") for part in path.relative_to(skill.folder).parts):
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
        return [typed_tool("load_skill", description, self._load)] if self._skills else []

    def _load(self, caller: Caller, name: _Name, file: _File = "", first: int = 1, skip: Skip = 0) -> str:
        if (skill := self._skills.get(name)) is None:
            nearest = map(str, self.search(name) or self)
            return "\n".join(fitting(["No skill has that name. Load one of these:", *nearest], caller.room))
        present = () if file or first > 1 else visible_files(skill.folder, without=_GENERATED)
        files = [each for each in present if each.lower() != "skill.md"]
        names = label(", ".join(files), min(_FILE_LIST_TOKENS, caller.room // 4))
        listing = f"\n[Its other files: {names}]" if files else ""
        return page(split_lines(self.load(name, file)), caller.room - count_text(listing), first, skip) + listing

    def _find(self, top: Path) -> Iterator[Skill]:
        if not top.is_dir():
            raise InputError(f"{top} is not a folder of skills.")
        for file in _skill_files(top):
            try:
                yield _read_skill(real(file.parent), file.name)
            except InputError as error:
                self.problems.append(f"The skill in {file.parent} was passed over: {str(error).rstrip('.')}.")


def _read_skill(folder: Path, file: str) -> Skill:
    settings, text = split_front_matter(read_text(within(folder, file), MEGABYTE))
    if not (description := label(str(settings.get("description") or ""), _DESCRIPTION_TOKENS)):
        raise InputError(f"{file} must open with a `description:` between two `---` lines")
    return Skill(label(str(settings.get("name") or folder.name), 30), description, text.strip(), folder)


def _skill_files(top: Path) -> Iterator[Path]:
    """Each `SKILL.md`, in order. The folders below one belong to its skill, and are not searched.

    Skills are often installed as links, so a link is entered when it leads straight to one.
    """
    for folder, children, names in os.walk(top):
        found = [Path(folder, name) for name in sorted(names) if name.lower() == "skill.md"]
        children[:] = [] if found else sorted(set(children) - _GENERATED)
        linked = (Path(folder, child, "SKILL.md") for child in children)
        yield from found or (file for file in linked if file.parent.is_symlink() and file.is_file())
