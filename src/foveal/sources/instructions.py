"""Layered instruction files: the user's own, then the project's, then each folder's down to the working one.

A project may be a stranger's. So its files and imports must really lie inside it, whatever links say.
"""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

import yaml
from msgspec import Struct
from platformdirs import user_config_path

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources.base import Briefing, Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE, read_text, real, within
from foveal.sources.markdown import split_front_matter
from foveal.sources.paging import Skip, fitting, page, split_lines
from foveal.wire.model import Json

Level = Literal["global", "project", "directory"]

_RULE = "Instructions, from the most general to the most specific. Where they differ, the later one wins."
# In capitals only: `agents.md` is as likely to be a page about agents.
_NAMES = [stem + suffix for stem in ("AGENTS", "AGENT", "CLAUDE") for suffix in (".md", ".MD")]
_REPOSITORY_MARKS = (".git", ".hg", ".jj")
_DEEPEST_IMPORT, _MOST_IMPORTS = 20, 1_000
# Code and comments are matched only to be passed over.
_IMPORT = re.compile(
    r"""^[ \t]*(?P<fence>`{3,}(?!.*`)|~{3,})(?s:.*?)(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)
    | (?<!`)(?P<ticks>`++).{1,1000}?(?<!`)(?P=ticks)(?!`)
    | <!--(?s:.*?)(?:-->|\Z)
    | (?<![^\s(])@(?P<path>(?:\\[ ]|[^\s`\0])+)""",
    re.MULTILINE | re.VERBOSE,
)
_CLEARLY_A_PATH = re.compile(r"[.~]{0,2}/.*|.*\.(?:md|txt)", re.IGNORECASE)


class Prose(Struct, frozen=True):
    """Text from one file. An import splits its file into the text before it and the text after it."""

    source: str
    text: str

    def __str__(self) -> str:
        return f"[From {self.source}]\n{self.text}"


class Layer(Struct, frozen=True):
    """One instruction file with all that it imports."""

    source: str
    level: Level
    passages: tuple[Prose, ...]
    settings: Json = {}

    @property
    def text(self) -> str:
        return "\n\n".join(map(str, self.passages))


class Instructions(Struct, frozen=True):
    """The layers, least specific first. `str()` is the text to send."""

    layers: tuple[Layer, ...] = ()
    problems: tuple[str, ...] = ()
    """Each import that was not followed and each front matter that was not understood, with the reason."""

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: int) -> Layer:
        return self.layers[index]

    def __str__(self) -> str:
        return self._compose([layer.text for layer in self.layers])

    @property
    def settings(self) -> Json:
        """The most specific value of each setting. Lists are joined."""
        return reduce(_merge, (layer.settings for layer in self.layers), {})

    def fit(self, room: int) -> Briefing:
        """The text in at most `room` tokens. The least specific layer gives way first, from its end."""
        texts = [layer.text for layer in self.layers]
        left_out: list[str] = []
        for index, layer in enumerate(self.layers):
            if count_text(self._compose(texts)) <= room:
                break
            if not (lines := split_lines(layer.text)):
                continue
            texts[index] = _gap(layer, len(lines), len(lines))  # As long as the notice can be.
            kept = fitting(lines, room - count_text(self._compose(texts)))[: len(lines) - 1]
            texts[index] = "\n".join([*kept, _gap(layer, len(kept) + 1, len(lines))])
            left_out.append(f"{layer.source} from line {len(kept) + 1}" if kept else layer.source)
        if count_text(text := self._compose(texts)) <= room:
            return Briefing(text, tuple(left_out))
        return Briefing("", tuple(layer.source for layer in self.layers))

    def brief(self, task: str, caller: Caller) -> Briefing:
        return self.fit(caller.room)

    def tools(self) -> Sequence[OwnTool]:
        description = "Read instructions that were left out for lack of room."
        return [typed_tool("read_instructions", description, self._read)] if self.layers else []

    def _read(self, caller: Caller, source: str, first: int = 1, skip: Skip = 0) -> str:
        for layer in self.layers:
            if layer.source == source:
                return page(split_lines(layer.text), caller.room, first, skip)
        raise InputError(f"source must be one of: {', '.join(layer.source for layer in self.layers)}.")

    def _compose(self, texts: list[str]) -> str:
        parts = [text for text in texts if text]
        if settings := self.settings:
            parts.append(f"[Settings]\n{yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).rstrip()}")
        return "\n\n".join([_RULE, *parts]) if parts else ""


def _merge(general: Any, specific: Any) -> Any:
    if isinstance(general, dict) and isinstance(specific, dict):
        return general | {key: _merge(general.get(key), value) for key, value in specific.items()}
    if isinstance(general, list) and isinstance(specific, list):
        return general + [item for item in specific if item not in general]
    return specific


def _gap(layer: Layer, first: int, last: int) -> str:
    return f"[Lines {first}-{last} of {layer.source} are left out: see read_instructions]"


def load_instructions(
    path: str | os.PathLike[str] = ".",
    *,
    root: str | os.PathLike[str] | None = None,
    global_folders: Sequence[str | os.PathLike[str]] | None = None,
) -> Instructions:
    """The instructions that apply in a folder, or to a file. `root` is the project's top, found if not given."""
    here = real(path)
    if not here.exists():
        raise InputError(f"{path} does not exist, so no instructions apply to it.")
    here = here if here.is_dir() else here.parent
    top = _project_root(here) if root is None else real(root)
    if not here.is_relative_to(top):
        raise InputError(f"{path} is not inside the project {root}.")
    loader = _Loader(top)
    usual = [*(Path.home() / name for name in (".config", ".codex", ".claude")), user_config_path("foveal")]
    for folder in usual if global_folders is None else global_folders:
        loader.load(Path(folder), "global")
    for folder in reversed((here, *here.parents)):
        if folder.is_relative_to(top):
            loader.load(folder, "project" if folder == top else "directory")
    return Instructions(tuple(loader.layers), tuple(loader.problems))


def _project_root(here: Path) -> Path:
    """The nearest repository; failing that, the outermost folder with instructions. Never home or a shared folder."""
    home = real(Path.home())

    def private(folder: Path) -> bool:
        return not home.is_relative_to(folder) and not folder.stat().st_mode & stat.S_ISVTX

    folders = [here, *takewhile(private, here.parents)]
    marked = (folder for folder in folders if any(os.path.lexists(folder / mark) for mark in _REPOSITORY_MARKS))
    return next(marked, None) or next((folder for folder in reversed(folders) if _files_in(folder)), here)


def _files_in(folder: Path) -> list[Path]:
    try:
        present = {entry.name for entry in folder.iterdir()}
    except OSError:
        return []
    return [folder / name for name in _NAMES if name in present and os.path.isfile(folder / name)]  # noqa: PTH113


class _Loader:
    def __init__(self, root: Path) -> None:
        self.layers: list[Layer] = []
        self.problems: list[str] = []
        self._root = root
        self._seen: set[Path] = set()
        self._settings: Json = {}
        self._confined = True

    def load(self, folder: Path, level: Level) -> None:
        self._confined = level != "global"
        texts = set()
        for file in _files_in(folder):
            if refusal := self._refusal(file):
                self.problems.append(f"{self._name(file)} was not loaded: {refusal}.")
            elif real(file) not in self._seen and (text := read_text(file, MEGABYTE)) not in texts:
                texts.add(text)  # Many projects keep CLAUDE.md as a copy of AGENTS.md.
                self._settings = {}
                passages = tuple(self._expand(file, text, ()))
                if passages or self._settings:
                    self.layers.append(Layer(self._name(file), level, passages, self._settings))

    def _expand(self, file: Path, text: str, importers: tuple[Path, ...]) -> Iterator[Prose]:
        """The file's prose, with each import after the line that names it, or in place of a line that is only that."""
        name, chain = self._name(file), (*importers, real(file))
        self._seen.add(chain[-1])
        settings: Json = {}
        try:
            settings, text = split_front_matter(text)
        except InputError as error:
            self.problems.append(f"{name} was loaded as plain prose: {error}.")
        done, text = 0, f"{text}\n"
        mentions = [found for found in _IMPORT.finditer(text) if found["path"]]
        if len(mentions) > _MOST_IMPORTS:
            self.problems.append(f"Only the first {_MOST_IMPORTS:,} @words in {name} were tried as imports.")
        for found in mentions[:_MOST_IMPORTS]:
            if (imported := self._follow(found["path"], chain)) is None:
                continue
            start, end = text.rfind("\n", 0, found.start()) + 1, text.index("\n", found.end())
            yield from _prose(name, text[done : start if text[start:end].strip() == found[0] else end])
            yield from imported
            done = end
        yield from _prose(name, text[done:])
        self._settings = _merge(self._settings, settings)  # Last, so that a file overrides what it imports.

    def _follow(self, written: str, chain: tuple[Path, ...]) -> list[Prose] | None:
        """What an `@word` brings in, or None when it stays as text."""
        word = written.replace("\\ ", " ").replace("\\", "/").rstrip(".,;:!?)\"'")
        target = Path.home() / word[2:] if word.startswith("~/") else chain[-1].parent / word
        try:
            if not (_CLEARLY_A_PATH.fullmatch(word) or os.path.isfile(target)):  # noqa: PTH113
                return None  # A handle, a package or a decorator.
            if refusal := self._refusal(target):
                raise InputError(f"{refusal}.")
            if real(target) in chain:
                raise InputError(f"it closes a cycle ({' > '.join(map(self._name, (*chain, real(target))))}).")
            if len(chain) > _DEEPEST_IMPORT:
                raise InputError(f"imports go more than {_DEEPEST_IMPORT} deep.")
            if real(target) in self._seen:
                return []
            return list(self._expand(real(target), read_text(target, MEGABYTE), chain))
        except InputError as error:
            self.problems.append(f"@{word} in {self._name(chain[-1])} was not imported: {error}")
            return None

    def _refusal(self, file: Path) -> str:
        if not self._confined:
            return ""
        try:
            parts = within(self._root, str(file)).relative_to(self._root).parts
        except InputError:
            return "it lies outside the project"
        # These are the user's own, although they sit in the project's folder.
        secret = any(re.fullmatch(r"\.git|\.env(\.(?!example|sample).*)?", part.lower()) for part in parts)
        return "it may hold secrets" if secret else ""

    def _name(self, file: Path) -> str:
        """Short, and the same wherever the project is checked out."""
        for folder, prefix in ((self._root, ""), (Path.home(), "~/"), (real(Path.home()), "~/")):
            if file.is_relative_to(folder):
                return prefix + file.relative_to(folder).as_posix()
        return file.as_posix()


def _prose(source: str, text: str) -> Iterator[Prose]:
    if text.strip():
        yield Prose(source, text.lstrip("\n").rstrip())
