"""What the commands that read conversations read: the logs named, or the built-in example."""

import argparse
from pathlib import Path

from foveal.cli.output import check_page
from foveal.cli.settings import Settings
from foveal.errors import InputError
from foveal.logs.read import find_logs, read_log
from foveal.logs.recording import Recording
from foveal.measure.setup import Setup

EXAMPLE_BUDGET = 24_000
"""The example would fit the default budget, and then no policy has much to do."""


def log_paths(args: argparse.Namespace, *others: Path | None) -> list[Path]:
    """Empty under `--example`. `others` are the command's other inputs."""
    if args.example == bool(args.paths):
        raise InputError("Name a log or a folder of logs, or else pass --example.")
    paths = find_logs(args.paths)
    check_page(args.html, *paths, *others)
    return paths


def setup(settings: Settings, *, is_example: bool) -> Setup:
    budget = settings.budget or (EXAMPLE_BUDGET if is_example else None)
    return Setup(budget, shares=settings.shares, tuning=settings.tuning, caps=settings.caps)


def title(named: list[Path]) -> str:
    first, *others = named
    return f"{first} and {len(others):,} more" if others else str(first)


def recordings(paths: list[Path]) -> list[Recording]:
    """Those of the first log, or the example if there is none."""
    if not paths:
        from foveal.logs.example import example

        return [example()]
    if not (found := read_log(paths[0])):
        raise InputError(f"{paths[0]} holds no model call.")
    return found
