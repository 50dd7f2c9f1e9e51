"""`foveal tune`: find settings that cost less on the user's own conversations, and lose no more."""

import argparse
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from foveal.cli import output
from foveal.cli import trials as trial_flags
from foveal.cli.inputs import EXAMPLE_BUDGET
from foveal.cli.quantities import tokens
from foveal.cli.settings import load
from foveal.errors import InputError
from foveal.logs.example import example
from foveal.logs.read import ACCEPTED, find_logs
from foveal.measure.probes.fixtures import read_fixtures
from foveal.measure.probes.stories import Audience
from foveal.measure.replay import Setup
from foveal.measure.tune.changes import changes_to
from foveal.measure.tune.corpus import Corpus, Logs, Recordings, split
from foveal.measure.tune.guardrails import Planting
from foveal.measure.tune.outcome import OutcomeCheck, stories_for
from foveal.measure.tune.search import TOLERANCE, Tuned, tune
from foveal.render.tune import data, terminal

_EXAMPLES = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Only --model sends anything anywhere: it adds the outcome to the guardrails. {ACCEPTED}"
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="LOG", help="logs, or folders of them")
    add("--example", action="store_true", help="tune on seeds of a built-in conversation")
    add("--budget", type=tokens, metavar="TOKENS", help="the budget to start from (default: 100k)")
    add("--only", action="append", metavar="NAMES", help="settings to vary, as budget,depth or shares (default: all)")
    points = trial_flags.number_up_to(100)
    add("--tolerance", type=points, default=100 * TOLERANCE, metavar="POINTS", help="how far recall may fall (1)")
    add("--fixtures", type=Path, metavar="FILE", help="your own facts, to plant and keep in view")
    add("--json", action="store_true", help="print JSON instead of the screen")
    add("--html", type=Path, metavar="FILE", help="also write one offline page")
    add("--dask", metavar="ADDRESS", help="run on this Dask cluster instead of this machine's cores")
    trial_flags.add_arguments(parser, trials=36)


def run(args: argparse.Namespace) -> int:
    paths, settings = _paths(args), load(args)
    budget = settings.budget or (EXAMPLE_BUDGET if args.example else None)
    current = Setup(budget, shares=settings.shares, tuning=settings.tuning, caps=settings.caps)
    changes = changes_to(current, trial_flags.names(args.only))
    planting = Planting(args.seed, read_fixtures(args.fixtures).fact if args.fixtures else ())
    if args.fixtures and not planting.facts:
        raise InputError(f"{args.fixtures} has no [[fact]] to plant.")
    # A model named in a settings file is no consent to send it these logs.
    endpoint = trial_flags.endpoint_for(settings) if args.model or args.url else None
    with endpoint or nullcontext():
        corpus = _corpus(args, paths)
        sides = split(corpus.families, args.seed)
        tuned = tune(corpus, sides, current, changes, planting, args.tolerance / 100)
        if endpoint and not tuned.objection:
            stories = stories_for(corpus, sides[1], planting, Audience(endpoint.api, endpoint.model), args.trials)
            check = OutcomeCheck(tuned, stories)
            if (outcomes := trial_flags.run_trials(check.trials(), endpoint, args)) is None:
                return 0
            tuned = check.applied(outcomes)
        elif endpoint:
            print("The model was not called, since there is no proposal to check.", file=sys.stderr)
    _report(args, tuned, corpus.problems)
    return 1 if tuned.unanswered else 0


def _paths(args: argparse.Namespace) -> list[Path]:
    if args.example == bool(args.paths):
        raise InputError("Name a log or a folder of logs, or else pass --example.")
    if args.example and args.dask:
        raise InputError("The example runs on this machine. Leave out --dask.")
    if args.estimate and not args.model:
        raise InputError("--estimate needs a model. Name one with --model.")
    paths = find_logs(args.paths)
    output.refuse_overwriting(args.html, *paths, args.fixtures, args.resume)
    return paths


def _corpus(args: argparse.Namespace, paths: list[Path]) -> Corpus:
    if args.example:
        return Recordings([example(args.seed + at) for at in range(_EXAMPLES)], partial(output.progress, unit="seeds"))
    return Logs(paths, partial(output.progress, unit="logs"), args.dask)


def _report(args: argparse.Namespace, tuned: Tuned, problems: list[str]) -> None:
    name = str(args.paths[0]) if args.paths else "example (seeds of one story, so not advice for yours)"
    name += f" and {len(args.paths) - 1:,} more" if args.paths[1:] else ""
    if args.json:
        output.print_json(data.tune_data(name, tuned, problems))
    else:
        output.console().print(terminal.screen(name, tuned, problems))
    if args.html:
        from foveal.render.page import write_page
        from foveal.render.tune.html import tune_page

        write_page(args.html, tune_page(name, tuned, problems))
