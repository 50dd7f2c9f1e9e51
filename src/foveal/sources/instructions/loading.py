"""Finding instruction files and following their imports.

A project may be a stranger's. So its files and imports must really lie inside it, whatever links say.
"""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Literal

from platformdirs import user_config_path

from foveal.errors import InputError
from foveal.sources.files import MEGABYTE, read_text, real, within
from foveal.sources.front_matter import split_front_matter
from foveal.sources.instructions.layers import Instructions, Layer, Passage, merge
from foveal.wire.model import Json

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
    for folder in _global_folders() if global_folders is None else global_folders:
        loader.load(Path(folder), "global")
    for folder in reversed((here, *here.parents)):
        if folder.is_relative_to(top):
            loader.load(folder, "project" if folder == top else "directory")
    return Instructions(tuple(loader.layers), tuple(loader.problems))


def _global_folders() -> list[Path]:
    home = Path.home()
    return [home / ".config", home / ".codex", home / ".claude", user_config_path("foveal")]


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

    def load(self, folder: Path, level: Literal["global", "project", "directory"]) -> None:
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

    def _expand(self, file: Path, text: str, importers: tuple[Path, ...]) -> Iterator[Passage]:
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
        self._settings = merge(self._settings, settings)  # Last, so that a file overrides what it imports.

    def _follow(self, written: str, chain: tuple[Path, ...]) -> list[Passage] | None:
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


def _prose(source: str, text: str) -> Iterator[Passage]:
    if text.strip():
        yield Passage(source, text.lstrip("\n").rstrip())
