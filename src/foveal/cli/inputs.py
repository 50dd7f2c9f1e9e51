"""What the commands that read conversations read: the logs named, or the built-in example."""

import argparse
from pathlib import Path
from typing import Any

from foveal.cli.output import check_page
from foveal.cli.settings import Settings
from foveal.errors import InputError
from foveal.logs.folders import Survey, search
from foveal.logs.read import read_log, survey
from foveal.logs.recording import Recording
from foveal.logs.usual import usual_places
from foveal.measure.batch import Outcome, set_up_process
from foveal.measure.replay.values import Setup
from foveal.measure.report.values import Looked

EXAMPLE_BUDGET = 32_000
"""The example would fit the default budget, and then no policy has much to do."""


def logs(args: argparse.Namespace, *others: Path | None) -> Survey:
    """Empty under `--example`. `others` are the command's other inputs."""
    if args.example == bool(args.paths):
        raise InputError("Name a log or a folder of logs, or else pass --example.")
    return _ready(survey(args.paths), args.html, *others)


def usual_logs(page: Path | None) -> tuple[Survey, list[Looked]]:
    """The logs in the places where agents keep them, and how many each place had."""
    looked, paths = [], []
    for place in usual_places():
        held = {path: len(search(path).logs) if path.is_dir() else 1 for path in place.found()}
        looked.append(Looked(place.agent, str(place), sum(held.values())))
        paths += [path for path, count in held.items() if count]
    if not paths:
        places = "".join(f"\n  {each.path}" for each in looked)
        raise InputError(f"No agent's logs are in their usual places:{places}\nName a log, or else pass --example.")
    return _ready(survey(paths), page), looked


def _ready(found: Survey, page: Path | None, *others: Path | None) -> Survey:
    check_page(page, *found.logs, *others)
    set_up_process()
    return found


def left_out(found: Survey) -> list[Outcome[Any]]:
    """The files that a search did not take for logs, in the form of those that were tried and gave nothing."""
    return [Outcome(each.path, None, f"{each.path} {each.reason}.", each.harmless) for each in found.unread]


def setup(settings: Settings, *, is_example: bool) -> Setup:
    shared = {name: value for name, value in settings.curation().items() if name in Setup.__struct_fields__}
    shared["budget"] = settings.budget or (EXAMPLE_BUDGET if is_example else None)
    return Setup(**shared, summary=settings.summary)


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
