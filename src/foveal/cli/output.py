"""Where a command's results go: the screen, JSON, a progress bar or a file. `rich` is imported only to draw."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from msgspec.structs import replace

from foveal.errors import InputError
from foveal.render.text import one_line
from foveal.sources.files import real
from foveal.wire.fields import repaired

if TYPE_CHECKING:
    from foveal.render.blocks import Document

T = TypeVar("T")
_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".gz", ".xz")


def show(args: argparse.Namespace, data: Callable[[], object], document: Callable[[], "Document"]) -> None:
    """JSON or the screen, and the page if one is asked for. One that fails does not cost the other."""
    drawn = document() if args.html or not args.json else None
    try:
        if drawn and args.html:
            from foveal.render.page import html

            write(args.html, html(drawn).encode())
            drawn = replace(drawn, hint=drawn.hint and f"Wrote {one_line(str(args.html))}")
    finally:
        if drawn and not args.json:
            from foveal.render.terminal import draw

            draw(drawn)
        else:
            print_json(data())


def print_json(value: object) -> None:
    print(json.dumps(repaired(value), indent=2))  # ASCII only, so that no character in a log can act on a terminal.


@contextmanager
def progress(total: int, unit: str, doing: str = "Replaying") -> Iterator[Callable[[], None]]:
    """A bar, and the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn())
    with Progress(doing, *columns, console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task("", total=total))


def gathered(outcomes: Iterable[T], total: int, doing: str = "Replaying") -> list[T]:
    """What came of each log, with a bar meanwhile."""
    found = []
    with progress(total, "logs", doing) as advance:
        for outcome in outcomes:
            found.append(outcome)
            advance()
    return found


def working(doing: str) -> AbstractContextManager[object]:
    """A spinner, for work whose length is not known."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(doing)


def check_page(page: Path | None, *inputs: Path | None) -> None:
    """A page replaces neither an input nor any log: after `--html *.jsonl`, the first log is not among the inputs."""
    if not page:
        return
    check_writable(page)
    if page.suffix.lower() in _LOG_SUFFIXES and page.is_file():
        raise InputError(f"--html {page} would overwrite a log. Name another file.")
    for path in filter(None, inputs):
        if page.samefile(path) if page.exists() and path.exists() else real(page) == real(path):
            raise InputError(f"--html would overwrite {path}. Name another file.")


def check_writable(path: Path) -> None:
    """Finds the usual mistakes before a long or paid run."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise InputError(f"Cannot write {path}: its folder does not exist.")


def write(path: Path, content: bytes, mode: Literal["wb", "xb"] = "wb") -> None:
    """A new file is for its owner alone, since it may quote a conversation."""
    try:
        with open(path, mode, opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_new(path: Path, content: bytes) -> None:
    """A file that exists is left as it is."""
    write(path, content, "xb")
