"""The flags that choose sources, for `agent`, `mcp` and `serve`."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from foveal.cli.settings import Settings, load
from foveal.errors import InputError
from foveal.render.text import one_line
from foveal.sources.base import Source


def add_arguments(parser: argparse.ArgumentParser, *, deferral: bool = True) -> None:
    group = parser.add_argument_group("sources")
    add = group.add_argument
    add("--memory", nargs="?", const=True, metavar="FILE|URL", help="keep notes (default: in your data folder)")
    add("--no-memory", dest="memory", action="store_const", const=False, help="keep no notes")
    add("--team-notes", metavar="SCOPE", help="every other scope reads this one's notes, and no model writes them")
    add("--instructions", nargs="?", const=Path(), type=_path, metavar="FOLDER", help="load AGENTS.md and its kin")
    add("--no-instructions", dest="instructions", action="store_const", const=False, help="load none")
    add("--skills", action="append", default=[], type=_path, metavar="FOLDER", help="offer its skills; repeatable")
    add("--knowledge", type=_path, metavar="FOLDER", help="offer its documents for search")
    add("--artifact", action="append", default=[], type=_path, metavar="FILE", help="offer it in parts; repeatable")
    if deferral:
        add("--defer-tools", action="store_true", help="replace a large tool catalogue with an index and a search")


def context_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `Context`."""
    return {"sources": list(chosen(args)), "defer_tools": args.defer_tools}


def chosen(args: argparse.Namespace) -> Iterator[Source]:
    """Each is imported only if asked for. What could not be loaded is named on standard error."""
    if args.instructions:
        from foveal.sources.instructions import load_instructions

        instructions = load_instructions(args.instructions)
        warn(instructions.problems)
        yield instructions
    if args.memory:
        from foveal.sources.memory import Memory

        settings = load(argparse.Namespace(store=getattr(args, "store", None), team_notes=args.team_notes))
        yield Memory(default_notes(settings) if args.memory is True else args.memory, team=settings.team_notes)
    elif args.team_notes is not None:
        raise InputError("A team's notes are kept in memory, which is off. Add --memory.")
    if args.skills:
        from foveal.sources.skills import Skills

        skills = Skills(*args.skills)
        warn(skills.problems if len(skills) else [*skills.problems, "No usable SKILL.md was found."])
        yield skills
    if args.knowledge:
        from foveal.sources.knowledge import Knowledge

        knowledge = Knowledge(args.knowledge)
        warn(f"{name} was passed over: {reason}" for name, reason in knowledge.skipped.items())
        yield knowledge
    if args.artifact:
        from foveal.sources.artifacts import Artifacts

        yield Artifacts(*args.artifact)


def default_notes(settings: Settings) -> str | Path:
    """Unless they have a place of their own, notes join the decisions in PostgreSQL, where several machines meet."""
    from foveal.store.location import is_url

    if isinstance(settings.memory, str):
        return settings.memory
    store = settings.store
    return store if store and is_url(store) else user_data_path("foveal", appauthor=False) / "memory.db"


def warn(problems: Iterable[str], most: int = 10) -> None:
    lines = list(problems)
    for line in lines[:most] + ([f"And {len(lines) - most:,} more like these."] if lines[most:] else []):
        print(f"foveal: {one_line(line, 400)}", file=sys.stderr)


def _path(text: str) -> Path:
    """An MCP client's settings pass through no shell, so `~` is expanded here."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  (`Path.expanduser` raises for an unknown user)
