"""`foveal replay`: compare context policies on recorded conversations."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from foveal.cli import flags, inputs, output
from foveal.cli.flags import fraction, seconds, token_counts, tokens
from foveal.cli.settings import Settings, load
from foveal.curate.policies import NEED_A_MODEL, POLICIES
from foveal.curate.turn import Summariser
from foveal.errors import InputError
from foveal.logs.folders import Survey
from foveal.logs.read import ACCEPTED
from foveal.measure.batch import Outcome, map_logs
from foveal.measure.replay.advice import choices_for
from foveal.measure.replay.policies import find_policy
from foveal.measure.replay.replayer import replay_log, show_call
from foveal.measure.replay.values import BASELINE, Comparison, Setup, featured_among
from foveal.measure.report.anonymous import anonymous
from foveal.render.replay import call_data, call_document, replay_data, replay_document
from foveal.render.saving import example_note
from foveal.render.text import plural

_REAL_CHOICES = (BASELINE, "foveal", "lossless", "summary", "clear")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = ACCEPTED
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="LOG", help="logs, or folders of them")
    add("--example", action="store_true", help="replay a built-in conversation")
    add("--budget", type=tokens, metavar="TOKENS", help="as for foveal serve: 32000 or 32k (default: 100k)")
    add("--sweep", type=token_counts, action="extend", metavar="BUDGETS", help="other budgets to compare, as 60k,80k")
    add(
        "--policy",
        dest="policies",
        action="append",
        metavar="NAMES",
        help=f"any of {', '.join(POLICIES)}, or module:function; repeat it or use commas "
        f"(default: {', '.join(_REAL_CHOICES)})",
    )
    add("--show", type=int, metavar="N", help="print call N as the model would see it")
    flags.add_outputs(parser)
    flags.add_no_content(parser)
    add("--dask", metavar="ADDRESS", help="run on this Dask cluster instead of this machine's cores")
    add = parser.add_argument_group("cache", "By default, the recorded model's.").add_argument
    add("--cache-read", type=fraction, metavar="RATIO", help="a cached token's price against an uncached one, as 0.05")
    add("--cache-lifetime", type=seconds, metavar="TIME", help="how long an idle cache lasts, as 300, 5m or 1h")
    add("--keep-warm", action="store_true", help="keep the cache warm through pauses, as foveal serve can")
    add = parser.add_argument_group(
        "summaries",
        f"Summaries are assumed, and paid for. With --model, {' and '.join(NEED_A_MODEL)} send it the log's text. "
        "The key is read from ANTHROPIC_API_KEY or OPENAI_API_KEY.",
    ).add_argument
    add("--summary", action=argparse.BooleanOptionalAction, help="whether Foveal asks for them (default: as live)")
    add("--model", metavar="NAME", help="the model that summarises")
    add("--url", help="its server (default: the provider)")
    add("--max-cost", type=float, metavar="DOLLARS", help="stop once this much is spent (default: 5)")


def run(args: argparse.Namespace) -> int:
    found = _logs(args)
    settings = load(args)
    setup = inputs.setup(settings, is_example=args.example)
    setup = replace(setup, cache_read=args.cache_read, cache_lifetime=args.cache_lifetime, keep_warm=args.keep_warm)
    named = flags.names(args.policies)
    for name in named:
        find_policy(name)
    with _summariser(args, settings) as summarise:
        if args.show is not None:
            _show(args, list(found.logs), named or ["foveal"], setup, summarise)
        else:
            comparison = _compare(args, found, named, setup, summarise)
            comparison = anonymous(comparison) if args.no_content else comparison
            output.show(args, partial(replay_data, comparison), partial(replay_document, comparison))
    return 0


def _logs(args: argparse.Namespace) -> Survey:
    found = inputs.logs(args)
    if args.show is not None and (len(found.logs) > 1 or args.html):
        raise InputError("--show takes one log, and writes no page.")
    if args.show is not None and args.no_content:
        raise InputError("--show prints a call's content. Leave out --no-content.")
    if args.model and args.dask:
        raise InputError("--model runs on this machine, so that one spending limit holds. Leave out --dask.")
    return found


def _summariser(args: argparse.Namespace, settings: Settings) -> AbstractContextManager[Summariser | None]:
    """Only the flag counts: a model named in a settings file is no consent to send it these logs."""
    if not args.model:
        return nullcontext()
    from foveal.cli.trials import endpoint_for

    return endpoint_for(settings) or nullcontext()


def _show(
    args: argparse.Namespace, paths: list[Path], policies: list[str], setup: Setup, summarise: Summariser | None
) -> None:
    if len(policies) > 1:
        raise InputError("--show takes one policy.")
    if policies[0] in NEED_A_MODEL and not summarise:
        raise InputError(f"The policy {policies[0]} needs a model. Name one with --model.")
    shown = show_call(inputs.recordings(paths), args.show, policies[0], setup, summarise)
    output.show(args, partial(call_data, shown), partial(call_document, shown, args.show, policies[0]))


def _compare(
    args: argparse.Namespace, found: Survey, named: list[str], setup: Setup, summarise: Summariser | None
) -> Comparison:
    wanted = named or _REAL_CHOICES
    # A summary alone can be estimated with no model. Clearing is, unless it was asked for, to spare the engine's time.
    estimated = [*["summary"] * (not summarise), *["clear"] * (not named)]
    waiting = tuple(name for name in wanted if name in NEED_A_MODEL and name not in estimated and not summarise)
    policies = [name for name in dict.fromkeys((BASELINE, *wanted)) if name not in waiting]
    if args.sweep and "foveal" not in policies:
        raise InputError("--sweep compares budgets for the policy foveal. Add it to --policy.")
    job = partial(
        replay_log,
        policies=policies,
        setup=setup,
        summarise=summarise,
        estimated=estimated,
        choices=choices_for(policies, setup, args.sweep or ()),
        cuts_of=featured_among(policies) if args.html else "",
    )
    if args.example or (len(found.logs) == 1 and not args.dask):
        recordings, passes = inputs.recordings(list(found.logs)), len(set(policies) - {BASELINE, *estimated})
        with output.progress(passes * sum(len(each.calls) for each in recordings), "calls") as advance:
            outcomes = [Outcome(found.logs[0] if found.logs else Path("example"), job(recordings, progress=advance))]
    else:
        done = map_logs(job, found.logs, dask=args.dask, workers=1 if summarise else None)
        outcomes = output.gathered(done, len(found.logs))
    outcomes += inputs.left_out(found)
    problems = [each.problem for each in outcomes if each.problem and not each.harmless]
    skipped = [each.problem for each in outcomes if each.harmless]
    replays = tuple(replace(each, path=str(outcome.path)) for outcome in outcomes for each in outcome.value or ())
    if not replays:
        raise InputError(f"None of the {plural(len(outcomes), 'file')} could be replayed. {(problems or skipped)[0]}")
    passed = f"Passed over {plural(len(skipped), 'file')} with no calls, or only calls that another file has."
    name = "example" if args.example else found.logs[0].name if len(found.logs) == 1 else inputs.title(args.paths)
    notes = (example_note(replays[0]),) if args.example else (passed,) if skipped else ()
    return Comparison(name, replays, waiting, notes, tuple(problems), setup.keep_warm)
