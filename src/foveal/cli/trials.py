"""The flags, the estimate and the progress bar of every command that runs trials against a model."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from foveal.agent.endpoint import Endpoint, Tally
from foveal.cli import endpoint as endpoint_flags
from foveal.cli import output
from foveal.cli.flags import positive
from foveal.cli.settings import Settings
from foveal.measure.trials import Condition, RunTotals, Scores, in_rounds, scored
from foveal.measure.trials.runner import Runner, RunTrials
from foveal.render.text import commonest_errors, compact, money, one_line, plural

T = TypeVar("T")
DEFAULT_MAX_COST = 5.0


def add_arguments(parser: argparse.ArgumentParser, trials: int) -> None:
    """Adds the model's flags too. `trials` is the command's default number for each condition."""
    endpoint_flags.add_arguments(parser)
    group = parser.add_argument_group("trials", f"Spending stops at ${DEFAULT_MAX_COST:g} unless --max-cost is given.")
    group.add_argument("--trials", type=positive, default=trials, metavar="N", help=f"for each condition ({trials})")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="another seed gives other fixtures (0)")
    group.add_argument("--concurrency", type=positive, default=4, metavar="N", help="trials at once (4)")
    group.add_argument("--resume", type=Path, metavar="FILE", help="save trials here, and skip those that it has")
    group.add_argument("--estimate", action="store_true", help="print the cost estimate, and call no model")


def endpoint_for(settings: Settings) -> Endpoint | None:
    """The model under the default spending limit, or None if nothing points to one."""
    return endpoint_flags.from_settings(settings, DEFAULT_MAX_COST) if settings.model or settings.url else None


def run_conditions(
    conditions: Sequence[Condition], endpoint: Endpoint | None, args: argparse.Namespace
) -> tuple[list[Scores], RunTotals] | None:
    """The marks of each, or None under `--estimate`. Without a model, there are only the marks that need none."""
    if not endpoint:
        return scored(conditions), RunTotals()
    found = run_stages(lambda run: run(in_rounds(conditions)), endpoint, args)
    return found and (scored(conditions, found[0]), found[1])


def run_stages(
    work: Callable[[RunTrials], T], endpoint: Endpoint, args: argparse.Namespace
) -> tuple[T, RunTotals] | None:
    """What `work` returns, or None under `--estimate`. All else that this says goes to standard error.

    Later trials may depend on earlier ones, so the work is rehearsed first, which gives one estimate for all.
    """
    runner = Runner(endpoint, args.resume, args.concurrency, partial(output.progress, unit="trials", doing="Running"))
    work(runner.rehearse)
    print(_estimate(runner, endpoint.model, args.max_cost), file=sys.stdout if args.estimate else sys.stderr)
    if args.estimate:
        return None
    result = work(runner.run)
    _report(totals := RunTotals.of(runner.results), runner.stopped, args.resume)
    return result, totals


def _estimate(runner: Runner, model: str, max_cost: float | None) -> str:
    saved, expected = f" ({runner.resumable:,} more are saved)" if runner.resumable else "", runner.estimate()
    estimate = f"{plural(len(runner.waiting), 'trial')} on {one_line(model)}{saved}: {_about(expected)}."
    if not max_cost and (expected.cost or 0) > DEFAULT_MAX_COST:
        estimate += f" Spending stops at ${DEFAULT_MAX_COST:g}, unless --max-cost or foveal.toml says otherwise."
    return estimate


def _about(tally: Tally) -> str:
    cost = "price unknown, so no spending limit applies" if tally.cost is None else f"{money(tally.cost)} if uncached"
    return f"{plural(tally.calls, 'call')}, about {compact(tally.usage.input)} tokens in, {cost}"


def _report(totals: RunTotals, stopped: str, file: Path | None) -> None:
    lines = [f"Spent: {totals.spent}.", *commonest_errors(totals.errors)]
    if totals.not_run:
        lines.append(f"{stopped} Not run: {plural(totals.not_run, 'trial')}.")
    if not totals.is_complete:
        advice = "The same command runs only those." if file else "With --resume FILE, a later run repeats only those."
        lines.append(f"Trials without an answer are in no rate. {advice}")
    print(*lines, sep="\n", file=sys.stderr)
