"""`foveal replay`: compare context policies on recorded conversations."""

import argparse
import io
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rich.console import Console

from foveal.cli.settings import Settings, load
from foveal.curate.policies import NEED_A_MODEL, POLICIES
from foveal.curate.turn import Summariser
from foveal.errors import InputError
from foveal.logs.read import ACCEPTED, find_logs, read_log
from foveal.logs.recording import Recording
from foveal.measure.batch import map_logs
from foveal.measure.replay import Progress, Setup
from foveal.measure.replay_logs import find_policy, replay_log, show_call
from foveal.measure.replay_results import BASELINE, Comparison, Replayed
from foveal.render.replay import data, terminal
from foveal.render.replay.words import example_note
from foveal.render.text import one_line, plural
from foveal.wire.fields import repaired

EXAMPLE_BUDGET = 24_000
"""The example would fit the default budget, and then no policy has much to do."""

_WIDEST = 110


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = ACCEPTED
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="LOG", help="logs, or folders of them")
    add("--example", action="store_true", help="replay a built-in conversation")
    add("--budget", type=_tokens, metavar="TOKENS", help="the most to send on a call, as 32000 or 32k (default: 100k)")
    add(
        "--policy",
        dest="policies",
        action="append",
        metavar="NAMES",
        help=f"any of {', '.join(POLICIES)}, or module:function; repeat it or use commas (default: all)",
    )
    add("--show", type=int, metavar="N", help="print call N as the model would see it")
    add("--json", action="store_true", help="print JSON instead of the screen")
    add("--html", type=Path, metavar="FILE", help="also write one offline page")
    add("--dask", metavar="ADDRESS", help="run on this Dask cluster instead of this machine's cores")
    add = parser.add_argument_group("cache", "By default, the recorded model's.").add_argument
    add("--cache-read", type=_fraction, metavar="RATIO", help="a cached token's price against an uncached one, as 0.05")
    add("--cache-lifetime", type=_seconds, metavar="TIME", help="how long an idle cache lasts, as 300, 5m or 1h")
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
    budget = settings.budget or (EXAMPLE_BUDGET if args.example else None)
    setup = Setup(budget, args.cache_read, args.cache_lifetime, settings.shares, settings.tuning, settings.caps)
    named = [name for names in args.policies or () for name in names.replace(",", " ").split()]
    for name in named:
        find_policy(name)
    with _summariser(args, settings) as summarise:
        if args.show is not None:
            _show(args, paths, named or ["foveal"], setup, summarise)
        else:
            _report(args, _compare(args, paths, named or list(POLICIES), setup, summarise))
    return 0


def _paths(args: argparse.Namespace) -> list[Path]:
    if args.example == bool(args.paths):
        raise InputError("Name a log or a folder of logs, or else pass --example.")
    paths = find_logs(args.paths)
    if args.html and args.html.exists() and any(map(args.html.samefile, paths)):
        raise InputError(f"--html {args.html} would overwrite a log. Name another file.")
    if args.show is not None and (len(paths) > 1 or args.html):
        raise InputError("--show takes one log, and writes no page.")
    if args.model and args.dask:
        raise InputError("--model runs on this machine, so that one spending limit holds. Leave out --dask.")
    return paths


def _recordings(paths: list[Path]) -> list[Recording]:
    if not paths:
        from foveal.logs.example import example

        return [example()]
    if not (recordings := read_log(paths[0])):
        raise InputError(f"{paths[0]} holds no model call.")
    return recordings


@contextmanager
def _summariser(args: argparse.Namespace, settings: Settings) -> Iterator[Summariser | None]:
    """Only the flag counts: a model named in a settings file is no consent to send it these logs."""
    if not args.model:
        yield None
        return
    from foveal.cli.endpoint import from_settings

    with from_settings(settings, default_max_cost=5) as endpoint:
        yield endpoint


def _show(
    args: argparse.Namespace, paths: list[Path], policies: list[str], setup: Setup, summarise: Summariser | None
) -> None:
    if len(policies) > 1:
        raise InputError("--show takes one policy.")
    if policies[0] in NEED_A_MODEL and not summarise:
        raise InputError(f"The policy {policies[0]} needs a model. Name one with --model.")
    shown = show_call(_recordings(paths), args.show, policies[0], setup, summarise)
    if args.json:
        _print_json(data.shown_data(shown))
    else:
        _console().print(terminal.call_screen(shown, args.show, policies[0]), soft_wrap=True)


def _compare(
    args: argparse.Namespace, paths: list[Path], wanted: list[str], setup: Setup, summarise: Summariser | None
) -> Comparison:
    waiting = () if summarise else tuple(name for name in NEED_A_MODEL if name in wanted)
    policies = [name for name in dict.fromkeys((BASELINE, *wanted)) if name not in waiting]
    job = partial(replay_log, policies=policies, setup=setup, summarise=summarise)
    if args.example or (len(paths) == 1 and not args.dask):
        recordings = _recordings(paths)
        with _progress(len(policies) * sum(len(each.calls) for each in recordings), "calls") as advance:
            replays = job(recordings, progress=advance)
        if args.example:
            return Comparison("example", tuple(replays), waiting, (example_note(replays[0]),))
        return Comparison(paths[0].name, tuple(replays), waiting)
    replays, problems, skipped = list[Replayed](), list[str](), list[str]()
    with _progress(len(paths), "logs") as advance:
        for outcome in map_logs(job, paths, dask=args.dask, workers=1 if summarise else None):
            replays += outcome.value or ()
            if outcome.problem:
                (skipped if outcome.harmless else problems).append(outcome.problem)
            advance()
    if not replays:
        raise InputError(f"None of the {plural(len(paths), 'file')} could be replayed. {(problems or skipped)[0]}")
    name = str(args.paths[0]) + (f" and {len(args.paths) - 1:,} more" if len(args.paths) > 1 else "")
    note = f"Passed over {plural(len(skipped), 'file')} with no calls, or only calls that another file has."
    return Comparison(name, tuple(replays), waiting, (note,) if skipped else (), tuple(problems))


@contextmanager
def _progress(total: int, unit: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), unit, progress.TimeRemainingColumn())
    with progress.Progress("Replaying", *columns, console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task("", total=total))


def _report(args: argparse.Namespace, comparison: Comparison) -> None:
    if args.html:
        from foveal.render.page import write_page
        from foveal.render.replay.html import replay_page

        write_page(args.html, replay_page(comparison))
    if args.json:
        _print_json(data.comparison_data(comparison))
    else:
        console, closing = _console(), f"Wrote {one_line(str(args.html))}" if args.html else ""
        console.print(terminal.screen(comparison, console.width, closing))


def _print_json(value: object) -> None:
    print(json.dumps(repaired(value), indent=2))  # ASCII only, so that no character in a log can act on a terminal.


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, _WIDEST)
    return console


def _scaled(text: str, units: dict[str, int]) -> float:
    found = re.fullmatch(r"(\d*\.?\d{1,15})\s*([a-z]?)", re.sub(r"[_,](?=\d{3}(?!\d))", "", text.strip().lower()))
    return float(found[1]) * units[found[2]] if found and found[2] in units else math.nan


def _tokens(text: str) -> int:
    ambiguous = "." in text and text[-1].isdigit()  # In much of the world, 32.000 means thousands.
    if ambiguous or not 1 <= (count := _scaled(text, {"": 1, "k": 1_000, "m": 1_000_000})) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of tokens, such as 32000 or 32k")
    return round(count)


def _seconds(text: str) -> float:
    if not 0 <= (seconds := _scaled(text, {"": 1, "s": 1, "m": 60, "h": 3_600})) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time, such as 300, 5m or 1h")
    return seconds


def _fraction(text: str) -> float:
    if not 0 <= (ratio := _scaled(text, {"": 1, "x": 1})) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a ratio from 0 to 1, such as 0.05")
    return ratio
