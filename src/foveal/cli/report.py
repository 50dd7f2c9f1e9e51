"""`foveal report`: what fills an agent's window, what it costs and what to change."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from foveal.cli import flags, inputs, output, settings
from foveal.cli.flags import since, tokens, until
from foveal.errors import InputError
from foveal.logs.folders import Survey
from foveal.logs.read import ACCEPTED, read_log, read_traces
from foveal.measure.batch import Job, Outcome, map_logs
from foveal.measure.report.anonymous import anonymous
from foveal.measure.report.build import Options, build_report
from foveal.measure.report.calls import Period
from foveal.measure.report.exact import Count, counter
from foveal.measure.report.overview import build_overview
from foveal.measure.report.values import By, Overview, Report
from foveal.render.report import report_document
from foveal.render.saving import verdict
from foveal.render.text import one_line
from foveal.store.location import is_url
from foveal.traces.files import SUFFIX, TraceFiles
from foveal.wire.formats import COUNTERS
from foveal.wire.model import Json


class _Once(argparse.Action):
    """A second value would otherwise replace the first in silence."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: object, *_: Any) -> None:
        if getattr(args, self.dest) is not None:
            parser.error(f"{self.option_strings[0]} can be given only once")
        setattr(args, self.dest, value)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = ACCEPTED
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="LOG", help="logs or folders (default: where agents usually keep them)")
    add("--example", action="store_true", help="report on a built-in conversation")
    add("--find", action=_Once, metavar="TEXT", help="show on which calls this text was in view, and when it left")
    flags.add_outputs(parser)
    flags.add_no_content(parser)
    add("--budget", type=tokens, metavar="TOKENS", help="simulate Foveal's saving at this budget (default: 100k)")
    add("--traces", metavar="FOLDER", help="Foveal's traces of the same run (default: where foveal serve puts them)")
    add("--dask", metavar="ADDRESS", help="read many logs on this Dask cluster")
    add = parser.add_argument_group("a period", "As 2027-01-31, 2027-01, yesterday or 7d, on your clock.").add_argument
    add("--since", type=since, default=-inf, metavar="DATE", help="leave out the calls before this day")
    add("--until", type=until, default=inf, metavar="DATE", help="leave out the calls after this day")
    add(
        "--by", action="append", choices=get_args(By), help="a table of the bill, or several (default: day, with dates)"
    )
    add("--only", action=_Once, metavar="NAME", help="keep one project, model or agent, named as its row is")
    add = parser.add_argument_group(
        "exact counts", "These send the log's prompts to the endpoint, with ANTHROPIC_API_KEY or OPENAI_API_KEY."
    ).add_argument
    add("--count", choices=list(COUNTERS), help="count the largest call and each tool exactly")
    add("--count-url", metavar="URL", help="the endpoint's address (needed for llama-server)")
    add("--count-model", default="", metavar="NAME", help="the model to count for (default: the log's)")
    add("--count-all", action="store_true", help="count every call, at about ten requests each")


def run(args: argparse.Namespace) -> int:
    _check(args)
    found, looked = (inputs.logs(args), []) if args.paths or args.example else inputs.usual_logs(args.html)
    many = bool(looked) or len(args.paths) > 1 or any(path.is_dir() for path in args.paths)
    report: Report | Overview
    if many and not all(path.name.endswith(SUFFIX) for path in found.logs):
        report = replace(_overview(args, found), looked=looked)
    else:
        report = _report(args, found)
    if args.no_content:
        report = anonymous(report)
    output.show(args, partial(_data, report), partial(report_document, report, for_page=bool(args.html)))
    return 0


def _check(args: argparse.Namespace) -> None:
    if args.find is not None and not args.find.strip():
        raise InputError("--find needs some text.")
    if not args.count and (args.count_url or args.count_model or args.count_all):
        raise InputError("Say which kind of endpoint counts: --count anthropic, openai or llama.")
    if args.since >= args.until:
        raise InputError("--since is later than --until.")
    if args.traces and not os.path.isdir(args.traces):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise InputError(f"--traces {args.traces} is not a folder.")


def _options(args: argparse.Namespace) -> Options:
    chosen, period = settings.load(args), Period(args.since, args.until, (args.only or "").strip())
    traces = chosen.traces if isinstance(chosen.traces, str) and not is_url(chosen.traces) else None
    return Options(
        find=args.find or "",
        items=bool(args.html),
        hindsight=not args.find or args.json or bool(args.html),
        setup=inputs.setup(chosen, is_example=args.example),
        count_all=args.count_all,
        period=period,
        by=tuple(dict.fromkeys(args.by or ["day"] * period.has_dates)),
        traces=None if args.example else TraceFiles(traces).folder,
    )


def _report(args: argparse.Namespace, found: Survey) -> Report:
    for file in inputs.left_out(found):
        if not file.harmless:
            _not_read(file.problem)
    if args.example:
        name, recordings = "A synthetic incident", inputs.recordings([])
    elif len(found.logs) > 1:
        name, recordings = "Traces", read_traces("Traces", found.logs, _not_read)
    else:
        name, recordings = found.logs[0].name, read_log(found.logs[0])
    with _counter(args) as count, output.working("Reading, and simulating what Foveal would have saved"):
        return build_report(name, recordings, replace(_options(args), count=count))


def _not_read(problem: object) -> None:
    print(one_line(f"foveal: Not read in full: {problem}", 400), file=sys.stderr)


def _overview(args: argparse.Namespace, found: Survey) -> Overview:
    if args.count:
        raise InputError("--count takes one log.")

    def each_log(job: Job[Any], paths: Sequence[Path]) -> list[Outcome[Any]]:
        return output.gathered(map_logs(job, paths, dask=args.dask), len(paths), "Reading")

    name = inputs.title(args.paths) if args.paths else "Your agents' logs"
    folder = args.paths[0] if len(args.paths) == 1 else None
    return build_overview(name, found.logs, _options(args), each_log, folder, inputs.left_out(found))


def _counter(args: argparse.Namespace) -> AbstractContextManager[Count | None]:
    if not args.count:
        return nullcontext()
    from foveal.cli.endpoint import address_and_key

    url, key = address_and_key(args.count.upper(), args.count_url, "--count-url")
    return counter(args.count, url, key, args.count_model)


def _data(report: Report | Overview) -> Json:
    if isinstance(report, Overview):
        report = replace(report, logs=[replace(log, detail=None) for log in report.logs])
    value: Json = msgspec.to_builtins(report)
    value["verdict"] = report.saving and msgspec.to_builtins(verdict(report.saving))
    for log in value.get("logs", ()):
        del log["detail"]
    for history in value.get("histories", ()):
        del history["items"]  # The conversation itself is for the page alone.
    return value
