"""`foveal agent`: the reference agent on one task, or a cited report from a folder of sources."""

import argparse
import os
import sys
from pathlib import Path

import msgspec

from foveal.agent.endpoint import Endpoint, Tally
from foveal.agent.loop import MAX_TOKENS, MAX_TURNS, Agent, Run, ToolStep
from foveal.agent.research import VARIANTS, read_trace, research
from foveal.agent.subagents import BUDGET, SubAgents
from foveal.agent.workspace import Workspace, shell_tool
from foveal.cli import endpoint as endpoint_flags
from foveal.cli import sources
from foveal.cli.flags import tokens
from foveal.cli.output import write_new
from foveal.cli.settings import Settings, load
from foveal.context import Context
from foveal.curate.policies import NEED_A_MODEL
from foveal.errors import InputError
from foveal.render.text import one_line, plural, safe
from foveal.sources.artifacts import Artifacts
from foveal.sources.files import real
from foveal.sources.knowledge import Knowledge

_MAX_COST = 2.0
_SKILL_FOLDERS = (".agents/skills", ".claude/skills")
_STOPS = {
    "turns": "Stopped at the turn limit. Raise --max-turns.",
    "cost": "Stopped at the spending limit. Raise --max-cost.",
    "length": "The reply was cut off. Raise --max-tokens, unless the provider refused to go on.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"A model whose price is known may spend ${_MAX_COST:g}. The exit status is 1 for unfinished work."
    add = parser.add_argument
    add("task", help="what to do, or with --research the question")
    add("--workspace", type=Path, default=Path(), metavar="FOLDER", help="what its file tools may touch (default: .)")
    add("--read-only", action="store_true", help="offer no tool that writes files")
    add("--shell", choices=("ask", "allow", "deny"), default="ask", help="consent to commands (default: ask each time)")
    add("--scope", help="whose notes (default: the workspace's)")
    add("--budget", type=tokens, metavar="TOKENS", help="the most that one call may see")
    add("--max-turns", type=int, default=MAX_TURNS, metavar="N", help="the most model calls (default: %(default)s)")
    add("--max-tokens", type=int, default=MAX_TOKENS, metavar="N", help="the longest reply (default: %(default)s)")
    add = parser.add_argument_group("research").add_argument
    add("--research", type=Path, metavar="FOLDER", help="write a cited report from the documents in this folder")
    add("--variant", choices=VARIANTS, help="how it keeps its context (default: engineered)")
    add("--save-trace", type=Path, metavar="FILE", help="note which search results were cited, in a new file")
    add("--tune-on", type=Path, action="append", metavar="FILE", help="a saved trace, for `evaluated`; repeatable")
    endpoint_flags.add_arguments(parser)
    sources.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not args.task.strip():
        raise InputError("The task is empty.")
    _refuse_unused_flags(args)
    settings = load(args)
    with endpoint_flags.from_settings(settings, _MAX_COST) as endpoint:
        try:
            return (_research if args.research else _work)(args, settings, endpoint)
        finally:
            if endpoint.tally.calls:
                print(f"Total: {endpoint.tally}", file=sys.stderr)


def _work(args: argparse.Namespace, settings: Settings, endpoint: Endpoint) -> int:
    artifacts = Artifacts(*args.artifact)
    workspace = Workspace(args.workspace, artifacts)
    options = sources.context_options(_with_defaults(args, workspace.root))
    knowledge = [tool for each in options["sources"] if isinstance(each, Knowledge) for tool in each.tools()]
    lendable = [*workspace.reading_tools(), *artifacts.tools(), *knowledge]
    helpers = SubAgents(
        endpoint, workspace, tools=lendable, budget=settings.budget or BUDGET, max_tokens=args.max_tokens
    )
    options["sources"] += [artifacts, helpers]
    tools = workspace.reading_tools() if args.read_only else workspace.tools()
    if args.shell == "allow" or (args.shell == "ask" and sys.stdin.isatty()):
        tools.append(shell_tool(workspace.root, lambda command: args.shell == "allow" or _consents(command)))
    summarise = endpoint if settings.policy in NEED_A_MODEL else None
    context = Context(summarise=summarise, **settings.curation(), **options)
    scope = str(workspace.root) if args.scope is None else args.scope
    limits = {"max_turns": args.max_turns, "max_tokens": args.max_tokens}
    finished = Agent(endpoint, context, tools=tools, scope=scope, watch=_show, **limits).run(args.task)
    return _conclude(finished.answer, finished, {"Sub-agents": helpers.tally})


def _research(args: argparse.Namespace, settings: Settings, endpoint: Endpoint) -> int:
    if args.save_trace and (os.path.lexists(args.save_trace) or not args.save_trace.parent.is_dir()):
        raise InputError(f"--save-trace needs a new file in a folder that exists, but is {args.save_trace}.")
    knowledge = Knowledge(args.research)
    sources.warn(f"{name} was passed over: {reason}" for name, reason in knowledge.skipped.items())
    report = research(
        endpoint,
        args.task,
        knowledge,
        args.variant or "engineered",
        traces=[read_trace(path) for path in args.tune_on or ()],
        budget=settings.budget or BUDGET,
        max_turns=args.max_turns,
        max_tokens=args.max_tokens,
        watch=_show,
    )
    status = _conclude(str(report), report.run, {"Sub-agents": report.subagents, "Pilot run": report.pilot})
    sound = sum(not citation.fault for citation in report.citations)
    admission = f"up to {plural(report.trace.admitted, 'result')} a search"
    verdict = f"{sound} of {len(report.citations)} pass" if report.citations else "none, which fails the report"
    print(f"Citations: {verdict}, with {admission}", file=sys.stderr)
    if args.save_trace:
        write_new(args.save_trace, msgspec.json.encode(report.trace))
    return 1 if report.faults else status


def _refuse_unused_flags(args: argparse.Namespace) -> None:
    for_work = ("memory", "instructions", "skills", "knowledge", "artifact", "defer_tools", "scope")
    fault = "does not go with" if args.research else "needs"
    for name in for_work if args.research else ("variant", "save_trace", "tune_on"):
        if getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} {fault} --research.")
    if args.tune_on and args.variant != "evaluated":
        raise InputError("--tune-on needs --variant evaluated.")


def _with_defaults(args: argparse.Namespace, root: Path) -> argparse.Namespace:
    """Memory, and the workspace's own instructions and skills, unless the flags say otherwise."""
    own_skills = [root / name for name in _SKILL_FOLDERS if (root / name).is_dir()]
    defaults = {
        "memory": True if args.memory is None else args.memory,
        "instructions": root if args.instructions is None else args.instructions,
        "skills": [folder for folder in own_skills if real(folder).is_relative_to(root)] + args.skills,
        "artifact": [],  # The workspace's `Artifacts` already has them.
    }
    return argparse.Namespace(**vars(args) | defaults)


def _consents(command: str) -> bool:
    lines = "".join(f"  $ {line}\n" for line in safe(command).split("\n"))
    print(f"{lines}Run this? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _show(step: ToolStep) -> None:
    failure = f"\n    {one_line(step.result.text, 116)}" if step.result.failed else ""
    print(f"> {one_line(f'{step.call.name} {step.call.arguments}', 118)}{failure}", file=sys.stderr)


def _conclude(text: str, finished: Run, others: dict[str, Tally]) -> int:
    sys.stdout.buffer.write(f"{safe(text)}\n".encode())
    sys.stdout.flush()
    lines = [_STOPS[finished.stop]] if finished.stop != "done" else []
    if finished.accounts:
        last = finished.accounts[-1]
        lines.append(f"Context: about {last.tokens:,} tokens in the last call, after {plural(last.cuts, 'cut')}")
    for line in lines + [f"{name}: {tally}" for name, tally in others.items() if tally.calls]:
        print(line, file=sys.stderr)
    return 0 if finished.stop == "done" else 1
