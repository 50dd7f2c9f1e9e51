"""What the commands that read conversations read: the logs named, or the built-in example."""

import argparse
from pathlib import Path

from foveal.cli.output import refuse_overwriting
from foveal.errors import InputError
from foveal.logs.read import find_logs, read_log
from foveal.logs.recording import Recording

EXAMPLE_BUDGET = 24_000
"""The example would fit the default budget, and then no policy has much to do."""


def log_paths(args: argparse.Namespace) -> list[Path]:
    """Empty under `--example`."""
    if args.example == bool(args.paths):
        raise InputError("Name a log or a folder of logs, or else pass --example.")
    paths = find_logs(args.paths)
    refuse_overwriting(args.html, *paths)
    return paths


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
