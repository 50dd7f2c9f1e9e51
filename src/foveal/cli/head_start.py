"""Starting an agent before its proxy has loaded, which is most of the wait. Early calls queue at the bound port.

An agent that has started cannot be pointed elsewhere. So it gets this head start only if the proxy opened last time,
with the same packages and places. Otherwise it waits, and can still start directly.
"""

import argparse
import sys
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from foveal.cli import status
from foveal.cli.settings import Settings, load
from foveal.connect.proxy import launch
from foveal.connect.proxy.command import Command

if TYPE_CHECKING:
    from foveal.connect.proxy.server import Proxy

_OPENED = "opened"  # The file that holds the circumstances in which the proxy last opened.


def through_the_proxy(given: Command) -> tuple[launch.Child, Exception | None]:
    """The agent, and what has stopped the proxy before it. This raises only if the agent has not started."""
    child = None
    try:
        with ExitStack() as stack:
            settings = load(argparse.Namespace(host="127.0.0.1", port=0))  # Those in the file are the standing proxy's.
            bound = stack.enter_context(launch.bind(settings.host, 0))
            command = stack.enter_context(launch.prepared(given, bound, bool(settings.upstream), status.addresses()))
            proxy = None if _opened_last_time(settings) else _open(stack, settings, given)
            child = launch.Child(command)
            proxy = proxy or _open_late(stack, settings, given)

            from foveal.cli.serve import serve_during

            serve_during(proxy, bound, lambda: child)
    except Exception as error:
        if child is None:
            raise
        return child, error
    return child, None


def _opened_last_time(settings: Settings) -> bool:
    with suppress(OSError):
        return (status.folder() / _OPENED).read_bytes() == _circumstances(settings).encode()
    return False


def _circumstances(settings: Settings) -> str:
    """Installing or removing a package changes the time of its folder."""
    folders = [(folder, folder.stat().st_mtime_ns) for folder in map(Path, sys.path) if folder.is_dir()]
    places = (settings.upstream, settings.store, settings.memory, settings.traces, settings.otel, settings.policy)
    return sha256(ascii((folders, places)).encode()).hexdigest()


def _open(stack: ExitStack, settings: Settings, given: Command, *, observe: bool = False) -> "Proxy":
    from foveal.cli import serve

    serve.configure(parser := argparse.ArgumentParser())
    args = parser.parse_args([given.name], argparse.Namespace(observe=observe))
    # No variable names an upstream here, so calls go where the agent itself would have sent them.
    proxy = stack.enter_context(serve.opened(args, settings, environment={}))
    if not (observe or _opened_last_time(settings)):
        status.leave(_OPENED, _circumstances(settings))
    return proxy


def _open_late(stack: ExitStack, settings: Settings, given: Command) -> "Proxy":
    """If the store, say, has gone since last time, the agent's calls are passed on unchanged."""
    import logging

    try:
        return _open(stack, settings, given)
    except Exception as error:
        status.leave(_OPENED, "")
        proxy = _open(stack, Settings(upstream=settings.upstream, traces=False), given, observe=True)
        logging.getLogger("foveal").error("Calls go out unchanged, since Foveal could not start: %s", error)
        return proxy
