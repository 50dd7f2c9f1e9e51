"""Where a command's results go: the screen, JSON, a progress bar or a file. `rich` is imported only to draw."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from foveal.errors import InputError
from foveal.sources.files import real
from foveal.wire.fields import repaired

if TYPE_CHECKING:
    from rich.console import Console

_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".gz", ".xz")


def console(widest: int = 110) -> "Console":
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    made = Console(markup=False, highlight=False, emoji=False)
    made.width = min(made.width, widest)
    return made


def print_json(value: object) -> None:
    print(json.dumps(repaired(value), indent=2))  # ASCII only, so that no character in a log can act on a terminal.


@contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[], None]]:
    """A bar for a replay, and the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn())
    with Progress("Replaying", *columns, console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task("", total=total))


def refuse_overwriting(page: Path | None, *inputs: Path | None) -> None:
    """A page replaces neither an input nor any log: after `--html *.jsonl`, the first log is not among the inputs."""
    if not page:
        return
    if page.suffix.lower() in _LOG_SUFFIXES and page.is_file():
        raise InputError(f"--html {page} would overwrite a log. Name another file.")
    for path in filter(None, inputs):
        if page.samefile(path) if page.exists() and path.exists() else real(page) == real(path):
            raise InputError(f"--html would overwrite {path}. Name another file.")


def write_new(path: Path, content: bytes) -> None:
    """Makes a file for its owner alone. One that exists is left as it is."""
    try:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
