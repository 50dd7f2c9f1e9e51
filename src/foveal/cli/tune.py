"""`foveal tune`: find settings that cost less on the user's own conversations, and lose no more."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from foveal.cli import flags, inputs, output
from foveal.cli import trials as trial_flags
from foveal.cli.flags import tokens
from foveal.cli.settings import load
from foveal.errors import InputError
from foveal.logs.example import example
from foveal.logs.folders import Survey
from foveal.logs.read import ACCEPTED
from foveal.measure.batch import Job, Outcome, map_logs
from foveal.measure.fixtures import read_fixtures
from foveal.measure.probes.stories import Audience
from foveal.measure.tune import TOLERANCE, tune
from foveal.measure.tune.changes import changes_to
from foveal.measure.tune.corpus import TuningLogs, split
from foveal.measure.tune.guardrails import Planting
from foveal.render.tune import tune_data, tune_document

_EXAMPLES = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Only --model sends anything anywhere: it adds the outcome to the guardrails. {ACCEPTED}"
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="LOG", help="logs, or folders of them")
    add("--example", action="store_true", help="tune on seeds of a built-in conversation")
    add("--budget", type=tokens, metavar="TOKENS", help="the budget to start from (default: 100k)")
    add("--only", action="append", metavar="NAMES", help="settings to vary, as budget,depth or shares (default: all)")
    points = flags.number_up_to(100)
    add("--tolerance", type=points, default=100 * TOLERANCE, metavar="POINTS", help="how far recall may fall (1)")
    add("--summary", action=argparse.BooleanOptionalAction, help="whether to assume summaries (default: as live)")
    add("--fixtures", type=Path, metavar="FILE", help="your own facts, to plant and keep in view")
    flags.add_outputs(parser)
    add("--dask", metavar="ADDRESS", help="run on this Dask cluster instead of this machine's cores")
    trial_flags.add_arguments(parser, trials=36)


def run(args: argparse.Namespace) -> int:
    found, settings = _logs(args), load(args)
    current = inputs.setup(settings, is_example=args.example)
    changes = changes_to(current, flags.names(args.only))
    planting = Planting(args.seed, read_fixtures([args.fixtures]).fact if args.fixtures else ())
    if args.fixtures and not planting.facts:
        raise InputError(f"{args.fixtures} has no [[fact]] to plant.")
    # A model named in a settings file is no consent to send it these logs.
    endpoint = trial_flags.endpoint_for(settings) if args.model or args.url else None
    with endpoint or nullcontext():
        corpus = _corpus(args, list(found.logs))
        sides = split(corpus.families, args.seed)
        tuned = tune(corpus, sides, current, changes, planting, args.tolerance / 100)
        if endpoint and not tuned.objection:
            stories = planting.stories(Audience(endpoint.api, endpoint.model), corpus, sides[1], args.trials)
            if not (answers := trial_flags.run_conditions(tuned.conditions(stories), endpoint, args)):
                return 0
            tuned = tuned.with_answers(*answers)
        elif endpoint:
            print("The model was not called, since there is no proposal to check.", file=sys.stderr)
    name = inputs.title(args.paths) if args.paths else "example (seeds of one story, so not advice for yours)"
    problems = [*corpus.problems, *(each.problem for each in inputs.left_out(found) if not each.harmless)]
    output.show(args, partial(tune_data, name, tuned, problems), partial(tune_document, name, tuned, problems))
    return 1 if tuned.unanswered else 0


def _logs(args: argparse.Namespace) -> Survey:
    found = inputs.logs(args, args.fixtures, args.resume)
    if args.example and args.dask:
        raise InputError("The example runs on this machine. Leave out --dask.")
    if args.estimate and not args.model:
        raise InputError("--estimate needs a model. Name one with --model.")
    return found


def _corpus(args: argparse.Namespace, paths: list[Path]) -> TuningLogs:
    examples = {Path(f"example {at}"): [example(args.seed + at)] for at in range(_EXAMPLES) if args.example}

    def apply(job: Job[Any], logs: Sequence[Path]) -> list[Outcome[Any]]:
        in_memory = (Outcome(each, job(examples[each])) for each in logs)
        return output.gathered(in_memory if examples else map_logs(job, logs, dask=args.dask), len(logs))

    return TuningLogs(list(examples) or paths, apply)
