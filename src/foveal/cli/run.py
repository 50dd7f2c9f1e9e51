"""`foveal run`: what the functions of `foveal init` call. The agent starts exactly once, with Foveal or without.

Nothing that could be broken or slow is imported until the agent is known to need the proxy.
"""

import argparse
import sys

from foveal.cli import say
from foveal.connect.proxy.command import AGENTS, Command, DirectError
from foveal.errors import FovealError, InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="AGENT ...", help=f"one of {', '.join(AGENTS)}")


def run(args: argparse.Namespace) -> int:
    if not (words := args.command[1:] if args.command[:1] == ["--"] else args.command):
        raise InputError("Name the agent, as in `foveal run claude`.")
    try:
        given = Command.typed(words)
    except InputError:
        print(f"{words[0]}: command not found", file=sys.stderr)
        return 127
    if given.is_on("FOVEAL_OFF") or given.calls_no_model:
        return given.take_over()
    try:
        if given.name not in AGENTS:
            raise DirectError("it is not an agent that Foveal knows. Try `foveal serve --`")
        from foveal.cli.head_start import through_the_proxy

        child, failure = through_the_proxy(given)
    except Exception as error:
        _explain(f"Starting {given.name} directly", error)
        return given.take_over()
    if failure:
        _explain(f"Quit {given.name} and start it again, since the proxy has failed", failure)
    child.pass_on_ctrl_c()
    return child.wait()


def _explain(what: str, error: Exception) -> None:
    why = str(error) if isinstance(error, FovealError) else f"{type(error).__name__}: {error}"
    say(f"{what}: {' '.join(why.split())[:400].rstrip('.')}.")
