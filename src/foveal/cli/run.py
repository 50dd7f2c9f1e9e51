"""`foveal run`: what the functions of `foveal init` call. The agent starts exactly once, with Foveal or without.

Someone is waiting at a prompt, so each import here is made only when it is needed.
"""

import argparse
import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from foveal.connect.proxy.command import AGENTS, Command, DirectError
from foveal.errors import FovealError, InputError

if TYPE_CHECKING:
    from foveal.cli.settings import Settings
    from foveal.connect.proxy.server import Proxy

_HOST = "127.0.0.1"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="AGENT ...", help=f"one of {', '.join(AGENTS)}")


def run(args: argparse.Namespace) -> int:
    if not (words := args.command[args.command[:1] == ["--"] :]):
        raise InputError("Name the agent, as in `foveal run claude`.")
    try:
        given = Command.typed(words)
    except InputError:
        print(f"{words[0]}: command not found", file=sys.stderr)
        return 127
    if given.is_on("FOVEAL_OFF") or given.calls_no_model:
        return given.take_over()
    child = None
    try:
        from foveal.cli import running
        from foveal.cli.settings import load
        from foveal.connect.proxy import launch

        if given.name not in AGENTS:
            raise DirectError("it is not an agent that Foveal knows. Try `foveal serve --`")
        settings = load(argparse.Namespace(host=_HOST, port=0))  # A port in the settings is the standing proxy's.
        with ExitStack() as stack:
            preparing = launch.prepared(given, _HOST, 0, bool(settings.upstream), running.addresses())
            bound, command = stack.enter_context(preparing)
            proxy = None if _has_opened_before(settings) else _open(stack, settings, words)
            child = launch.Child(command)
            proxy = proxy or _open_late(stack, settings, words)

            from foveal.cli.serve import attend

            attend(proxy, bound, lambda: child)
    except Exception as error:
        if child is None:
            return directly(given, error)
        _say(f"Quit {given.name} and start it again, since the proxy has failed", error)
    child.share_its_fate()
    return child.wait()


def directly(given: Command, reason: Exception) -> int:
    _say(f"Starting {given.name} directly", reason)
    return given.take_over()


def _has_opened_before(settings: "Settings") -> bool:
    """If so, the agent need not wait for the proxy to load. If not, it waits, so that it can still start without."""
    from foveal.cli import running

    return running.last_opened() == _circumstances(settings)


def _circumstances(settings: "Settings") -> str:
    """What could keep the proxy from opening. Installing or removing a package changes its folder's time."""
    from hashlib import sha256

    folders = [(path, os.stat(path).st_mtime_ns) for path in sys.path if os.path.isdir(path)]  # noqa: PTH112, PTH116
    places = (settings.upstream, settings.store, settings.memory, settings.traces, settings.otel, settings.policy)
    return sha256(ascii((folders, places)).encode()).hexdigest()


def _open(stack: ExitStack, settings: "Settings", words: list[str], *flags: str) -> "Proxy":
    from foveal.cli import running, serve

    serve.configure(parser := argparse.ArgumentParser())
    # No variable names an upstream here. The agent's calls go where the agent would have sent them.
    proxy = stack.enter_context(serve.opened(parser.parse_args([*flags, "--", words[0]]), settings, {}))
    running.note_opened("" if flags else _circumstances(settings))
    return proxy


def _open_late(stack: ExitStack, settings: "Settings", words: list[str]) -> "Proxy":
    """The agent is already calling this port. If the store, say, has gone, its calls are passed on unchanged."""
    import logging

    from foveal.cli import running
    from foveal.cli.settings import Settings

    try:
        return _open(stack, settings, words)
    except Exception as error:
        running.note_opened("")
        proxy = _open(stack, Settings(upstream=settings.upstream, traces=False), words, "--observe")
        logging.getLogger("foveal").error("Calls go out unchanged, since Foveal could not start: %s", error)
        return proxy


def _say(what: str, error: Exception) -> None:
    from foveal.render.text import one_line

    why = str(error) if isinstance(error, FovealError) else f"{type(error).__name__}: {error}"
    print(f"foveal: {what}: {one_line(why, 400).rstrip('.')}.", file=sys.stderr, flush=True)
