"""`foveal eval`: score a context strategy on seven dimensions."""

import argparse
from contextlib import nullcontext
from pathlib import Path

import msgspec

from foveal.cli import flags, output
from foveal.cli import trials as trial_flags
from foveal.cli.flags import tokens
from foveal.cli.settings import Settings, load
from foveal.curate.policies import POLICIES
from foveal.errors import InputError
from foveal.measure.fixtures import built_in, read_fixtures
from foveal.measure.scorecard import CardComparison, Scorecard, compare, read_scorecard, score
from foveal.measure.suites import SUITES
from foveal.measure.suites.curated import BUDGET, Curated
from foveal.measure.suites.scenario import System
from foveal.measure.suites.suite import Scale, SuiteRow, suite_rows
from foveal.render.scorecard import scorecard_document, verdict
from foveal.sources.files import real

_SDK = "claude-agent-sdk"
_LARGEST = 2_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 after a regression, or if a trial failed or was not run."
    flags.add_any_of(parser, "suite", SUITES)
    add = parser.add_argument
    add(
        "--system",
        "--policy",
        dest="policy",
        metavar="NAME",
        help=f"what to test: one of {', '.join(POLICIES)}, a module:function, or {_SDK} (default: foveal)",
    )
    add("--budget", type=tokens, metavar="TOKENS", help=f"the most to send on a call ({BUDGET:,})")
    add("--size", type=tokens, default=Scale().size, metavar="TOKENS", help=f"of a long history ({Scale().size:,})")
    add("--fixtures", type=Path, action="append", default=[], metavar="FILE", help="your own, in place of Foveal's")
    flags.add_outputs(parser)
    add("--save", type=Path, metavar="FILE", help="also save the scorecard, for a later --compare")
    add("--compare", type=Path, metavar="FILE", help="fail if this run is worse than a saved one, beyond noise")
    add("--max-tokens", type=tokens, default=Scale().max_tokens, metavar="TOKENS", help="the limit on each reply")
    trial_flags.add_arguments(parser, Scale().trials)


def run(args: argparse.Namespace) -> int:
    settings = load(args)
    _check_files(args)
    saved = read_scorecard(args.compare) if args.compare else None
    planned = _plan(args, _system(settings))
    endpoint = trial_flags.endpoint_for(settings)
    if not endpoint and args.estimate:
        raise InputError("--estimate needs a model. Name one with --model.")
    with endpoint or nullcontext():
        found = trial_flags.run_conditions([row.condition() for row in planned], endpoint, args)
    if not found:
        return 0
    card = score(planned, *found, endpoint.model if endpoint else None)
    comparison = compare(saved, card) if saved else None
    _report(args, card, comparison)
    if comparison and not comparison.compared:
        raise InputError(f"Nothing was compared: this run tried for none of the figures in {args.compare}.")
    return int(bool(card.errors or card.not_run or (comparison and comparison.regressions)))


def _system(settings: Settings) -> System:
    budget = settings.budget or BUDGET
    if settings.policy == _SDK:
        from foveal.measure.suites.claude_sdk import ClaudeSdk

        return ClaudeSdk(budget)
    pins = settings.curation()["pins"]
    return Curated(settings.policy, budget, settings.shares, settings.tuning, settings.caps, pins, settings.effects)


def _plan(args: argparse.Namespace, system: System) -> list[SuiteRow]:
    if max(args.size, system.budget) > _LARGEST:
        raise InputError(f"--size and --budget may be at most {_LARGEST:,} tokens.")
    suites = [suite for name, suite in SUITES.items() if name in (args.suites or SUITES)]
    scale = Scale(args.trials, args.seed, args.size, args.max_tokens)
    planned = suite_rows(suites, read_fixtures(args.fixtures) if args.fixtures else built_in(), system, scale)
    for suite in suites if args.suites else ():
        if not any(row.suite is suite for row in planned):
            reason = "has no fixture in those files" if suite.applies_to(system) else "can test only foveal"
            raise InputError(f"The suite {suite.name} {reason}.")
    if not planned:
        raise InputError("Those files hold no fixture for this system.")
    return planned


def _check_files(args: argparse.Namespace) -> None:
    """Before anything is paid for."""
    output.check_page(args.html, *args.fixtures, args.compare, args.save, args.resume)
    if not args.save:
        return
    output.check_writable(args.save)
    if real(args.save) in map(real, filter(None, (args.compare, args.resume))):
        raise InputError(f"--save would overwrite {args.save}, which this run reads. Name another file.")
    if args.save.exists():
        read_scorecard(args.save)  # Nothing but a scorecard is overwritten.


def _report(args: argparse.Namespace, card: Scorecard, comparison: CardComparison | None) -> None:
    data = msgspec.structs.asdict(card) | {"verdict": verdict(card)}
    if comparison:
        data["comparison"] = comparison
    try:
        output.show(args, lambda: msgspec.to_builtins(data), lambda: scorecard_document(card, comparison))
    finally:  # It may have been paid for, so it outlives a closed pipe or a page that cannot be written.
        if args.save:
            output.write(args.save, msgspec.json.format(msgspec.json.encode(card)) + b"\n")
