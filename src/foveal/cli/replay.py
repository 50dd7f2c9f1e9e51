"""`foveal replay`: compare context policies on recorded conversations."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from foveal.cli import flags, inputs, output
from foveal.cli.quantities import fraction, seconds, tokens
from foveal.cli.settings import Settings, load
from foveal.curate.policies import NEED_A_MODEL, POLICIES
from foveal.curate.turn import Summariser
from foveal.errors import InputError
from foveal.logs.read import ACCEPTED
from foveal.measure.batch import map_logs
from foveal.measure.policies import find_policy, runnable
from foveal.measure.replay_logs import replay_log, show_call
from foveal.measure.replay_results import Comparison, Replayed
from foveal.measure.setup import Setup
from foveal.render.replay import data, html, terminal
from foveal.render.replay.words import example_note
from foveal.render.text import plural


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = ACCEPTED
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="LOG", help="logs, or folders of them")
    add("--example", action="store_true", help="replay a built-in conversation")
    add("--budget", type=tokens, metavar="TOKENS", help="the most to send on a call, as 32000 or 32k (default: 100k)")
    add(
        "--policy",
        dest="policies",
        action="append",
        metavar="NAMES",
        help=f"any of {', '.join(POLICIES)}, or module:function; repeat it or use commas (default: all)",
    )
    add("--show", type=int, metavar="N", help="print call N as the model would see it")
    flags.add_outputs(parser)
    add("--dask", metavar="ADDRESS", help="run on this Dask cluster instead of this machine's cores")
    add = parser.add_argument_group("cache", "By default, the recorded model's.").add_argument
    add("--cache-read", type=fraction, metavar="RATIO", help="a cached token's price against an uncached one, as 0.05")
    add("--cache-lifetime", type=seconds, metavar="TIME", help="how long an idle cache lasts, as 300, 5m or 1h")
    add = parser.add_argument_group(
        "summaries",
        f"{' and '.join(NEED_A_MODEL)} run only with --model, and send it the log's text. "
        "The key is read from ANTHROPIC_API_KEY or OPENAI_API_KEY.",
    ).add_argument
    add("--model", metavar="NAME", help="the model that summarises")
    add("--url", help="its server (default: the provider)")
    add("--max-cost", type=float, metavar="DOLLARS", help="stop once this much is spent (default: 5)")


def run(args: argparse.Namespace) -> int:
    paths = _paths(args)
    settings = load(args)
    setup = inputs.setup(settings, is_example=args.example)
    setup = replace(setup, cache_read=args.cache_read, cache_lifetime=args.cache_lifetime)
    named = flags.names(args.policies)
    for name in named:
        find_policy(name)
    with _summariser(args, settings) as summarise:
        if args.show is not None:
            _show(args, paths, named or ["foveal"], setup, summarise)
        else:
            _report(args, _compare(args, paths, named or list(POLICIES), setup, summarise))
    return 0


def _paths(args: argparse.Namespace) -> list[Path]:
    paths = inputs.log_paths(args)
    if args.show is not None and (len(paths) > 1 or args.html):
        raise InputError("--show takes one log, and writes no page.")
    if args.model and args.dask:
        raise InputError("--model runs on this machine, so that one spending limit holds. Leave out --dask.")
    return paths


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
    if args.json:
        output.print_json(data.shown_data(shown))
    else:
        output.console().print(terminal.call_screen(shown, args.show, policies[0]), soft_wrap=True)


def _compare(
    args: argparse.Namespace, paths: list[Path], wanted: list[str], setup: Setup, summarise: Summariser | None
) -> Comparison:
    policies, waiting = runnable(wanted, has_model=bool(summarise))
    job = partial(replay_log, policies=policies, setup=setup, summarise=summarise)
    if args.example or (len(paths) == 1 and not args.dask):
        recordings = inputs.recordings(paths)
        with output.progress(len(policies) * sum(len(each.calls) for each in recordings), "calls") as advance:
            replays = job(recordings, progress=advance)
        if args.example:
            return Comparison("example", tuple(replays), waiting, (example_note(replays[0]),))
        return Comparison(paths[0].name, tuple(replays), waiting)
    replays, problems, skipped = list[Replayed](), list[str](), list[str]()
    with output.progress(len(paths), "logs") as advance:
        for outcome in map_logs(job, paths, dask=args.dask, workers=1 if summarise else None):
            replays += outcome.value or ()
            if outcome.problem:
                (skipped if outcome.harmless else problems).append(outcome.problem)
            advance()
    if not replays:
        raise InputError(f"None of the {plural(len(paths), 'file')} could be replayed. {(problems or skipped)[0]}")
    note = f"Passed over {plural(len(skipped), 'file')} with no calls, or only calls that another file has."
    return Comparison(inputs.title(args.paths), tuple(replays), waiting, (note,) if skipped else (), tuple(problems))


def _report(args: argparse.Namespace, comparison: Comparison) -> None:
    hint = "--show N prints a call as the model would see it. --html FILE draws every call."
    output.present(
        args,
        lambda: data.comparison_data(comparison),
        lambda width: terminal.screen(comparison, width),
        lambda: html.replay_page(comparison),
        hint,
    )
