"""Running the proxy: by itself until it is told to stop, or for as long as a command that it points at itself."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from foveal.connect.proxy.server import Proxy
from foveal.errors import InputError


async def serve(proxy: Proxy, ready: Callable[[], None]) -> None:
    """Until SIGINT or SIGTERM. A second signal cuts the drain short."""
    stop = asyncio.Event()

    def stopping() -> None:
        if stop.is_set():
            proxy.abandon()
        stop.set()

    _on(signal.SIGINT, stopping)
    _on(signal.SIGTERM, stopping)
    async with proxy.listening():
        ready()
        await stop.wait()


async def run_through(proxy: Proxy, command: Sequence[str]) -> int:
    """The command's exit status, as a shell would give it."""
    if (program := shutil.which(command[0])) is None:
        raise InputError(f"Cannot run {command[0]!r}: there is no such program.")
    async with proxy.listening():
        arguments, variables = _pointed_at(proxy.url, Path(program).stem)
        environment = _loopback_exempt(os.environ) | variables
        try:
            child = await asyncio.create_subprocess_exec(program, *arguments, *command[1:], env=environment)
        except OSError as error:
            raise InputError(f"Cannot run {command[0]!r}: {error.strerror}.") from None

        def terminate() -> None:
            with suppress(ProcessLookupError):
                child.terminate()

        _on(signal.SIGINT, lambda: None)  # The terminal sends Ctrl-C to the command too, which may mean to go on.
        _on(signal.SIGTERM, terminate)
        status = await child.wait()
    return status if status >= 0 else 128 - status


def _pointed_at(url: str, name: str) -> tuple[list[str], dict[str, str]]:
    """The arguments and variables that point a program at the proxy.

    A known agent gets only its own, so that the programs it runs keep sending other providers' keys to them.
    """
    if name == "codex":
        return ["-c", f'openai_base_url="{url}/v1"'], {}
    openai = {} if name == "claude" else dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1")
    return [], {"ANTHROPIC_BASE_URL": url, **openai}


def _loopback_exempt(inherited: Mapping[str, str]) -> dict[str, str]:
    """The environment, with any outer proxy that it names told to leave loopback alone."""
    if (already := inherited.get("no_proxy") or inherited.get("NO_PROXY")) == "*":
        return dict(inherited)
    exempt = filter(None, (already, "127.0.0.1,localhost,::1"))
    return {**inherited, **dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(exempt))}


def _on(number: signal.Signals, action: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    try:
        loop.add_signal_handler(number, action)
    except NotImplementedError:  # Windows
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(action))
