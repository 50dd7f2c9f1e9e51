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
        try:
            child = await asyncio.create_subprocess_exec(
                program, *_arguments(command, proxy.url), env=_environment(os.environ, proxy.url)
            )
        except OSError as error:
            raise InputError(f"Cannot run {command[0]!r}: {error.strerror}.") from None

        def terminate() -> None:
            with suppress(ProcessLookupError):
                child.terminate()

        _on(signal.SIGINT, lambda: None)  # The terminal sends Ctrl-C to the command too, which may mean to go on.
        _on(signal.SIGTERM, terminate)
        status = await child.wait()
    return status if status >= 0 else 128 - status


def _arguments(command: Sequence[str], url: str) -> list[str]:
    codex = Path(command[0]).stem == "codex"  # It takes its base URL from its settings, not from the environment.
    return [*(["-c", f'openai_base_url="{url}/v1"'] if codex else []), *command[1:]]


def _environment(inherited: Mapping[str, str], url: str) -> dict[str, str]:
    direct = ",".join(filter(None, (inherited.get("no_proxy") or inherited.get("NO_PROXY"), "127.0.0.1,localhost,::1")))
    bases = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1"}
    return {**inherited, **bases, "NO_PROXY": direct, "no_proxy": direct}


def _on(number: signal.Signals, action: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    try:
        loop.add_signal_handler(number, action)
    except NotImplementedError:  # Windows
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(action))
