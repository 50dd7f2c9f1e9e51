"""The `foveal` command. Each subcommand is a module with `configure(parser)` and `run(args) -> int`.

Only the chosen module is imported, so a command never pays for another's dependencies.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from foveal.errors import FovealError

COMMANDS = {
    "report": "show what fills an agent's window, what it costs and what to change",
    "replay": "compare context policies on recorded conversations",
    "serve": "run the proxy, or run a command through it",
    "init": "print shell code that sends your agents through Foveal",
    "run": "run an agent through Foveal if it can be, and else directly",
    "status": "say in one line what the running proxy has done",
    "check": "try Foveal's assumptions on your provider, for a few cents",
    "mcp": "offer memory, knowledge, skills and artifacts to an MCP client",
    "memory": "list, search, edit, forget, export and import notes",
    "agent": "run the reference agent",
    "probe": "measure how position, length and cuts affect your model",
    "eval": "score a context strategy on seven dimensions",
    "tune": "find better settings for your own conversations",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="foveal",
        description="Decide what an LLM agent sees, and measure whether it was the right context.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=_version() if words[:1] == ["--version"] else "")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[:1] == [name]:
            module = import_module(f"foveal.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words or ["--help"])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A log may hold text that the terminal's encoding lacks.
    try:
        return int(args.run(args))
    except FovealError as error:
        say(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on exit.
        return 0


def say(text: str) -> None:
    """On standard error. Messages quote users' files, whose control characters must not reach the terminal."""
    escaped = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    print(f"foveal: {escaped}", file=sys.stderr, flush=True)


def _version() -> str:
    from importlib.metadata import version  # Slower to import than all the rest of a start.

    return f"foveal {version('foveal')}"
