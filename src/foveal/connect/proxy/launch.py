"""Starting a command that is pointed at the proxy, with none of its user's files changed.

A known agent gets only what it needs itself, so that the programs it runs keep their own providers. Where its calls
would go around the proxy, or might be sent to the wrong provider, `DirectError` says why before it starts.
"""

import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from foveal.connect.proxy.command import AGENTS, Command, DirectError
from foveal.connect.proxy.detour import ProxyAddress
from foveal.errors import InputError

_IN_JAVASCRIPT = ("gemini", "opencode", "pi")
# In these modes an agent calls its model from another machine, or from a process that outlives the proxy.
_ELSEWHERE = {
    "claude": "--background --bg --cloud --desktop --environment --remote-control --tmux agents attach remote-control "
    "respawn ultrareview",
    "codex": "--cloud --remote agents cloud queue remote-control",
    "opencode": "attach --attach",
}


def bind(host: str, port: int) -> socket.socket:
    """Calls queue at the socket until the proxy has loaded."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def url_of(bound: socket.socket) -> str:
    host, port, *_ = bound.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def prepared(given: Command, bound: socket.socket, has_upstream: bool, others: Sequence[str]) -> Iterator[Command]:
    """The command that sends its calls to this socket."""
    with TemporaryDirectory(prefix="foveal-") as folder:
        command = pointed_at(ProxyAddress(url_of(bound), Path(folder), has_upstream, others), given)
        yield _with_loopback_exempt(command).with_variables(FOVEAL_PROXY=url_of(bound))


def pointed_at(proxy: ProxyAddress, command: Command) -> Command:
    if mode := command.given(*_ELSEWHERE.get(command.name, "").split()):
        raise DirectError(f"with {mode}, its calls are made elsewhere")
    if command.name in AGENTS:  # Each has a function of its name. Only the one in use is imported.
        module = "javascript" if command.name in _IN_JAVASCRIPT else command.name
        pointed: Command = getattr(import_module(f"{__package__}.agents.{module}"), command.name)(proxy, command)
        return pointed
    # Without a key for Gemini, Google's variable could only disturb a program that signs in some other way.
    if command.environment.keys() & {"GEMINI_API_KEY", "GOOGLE_API_KEY"}:
        command = command.with_variables(GOOGLE_GEMINI_BASE_URL=proxy.url)
    return command.with_variables(
        ANTHROPIC_BASE_URL=proxy.url, OPENAI_BASE_URL=f"{proxy.url}/v1", OPENAI_API_BASE=f"{proxy.url}/v1"
    )


class Child:
    """The running command. Signals are its business, and this process stays until it has ended."""

    def __init__(self, command: Command) -> None:
        try:
            # The shell may have opened descriptors for it, as with `<(...)`. Python's own are not inherited.
            self._process = subprocess.Popen(
                [command.program, *command.arguments], env=command.environment, close_fds=False
            )
        except OSError as error:
            raise InputError(f"Cannot run {command.program!r}: {error.strerror}.") from None
        for number in signal.Signals:
            if number.name in ("SIGINT", "SIGQUIT"):  # The terminal sends it these too, and it may mean to go on.
                signal.signal(number, signal.SIG_IGN)
            elif number.name in ("SIGTERM", "SIGHUP"):
                signal.signal(number, lambda number, _: self._process.send_signal(number))

    def wait(self) -> int:
        """Its exit status, as a shell would give it."""
        status = self._process.wait()
        return status if status >= 0 else 128 - status

    def pass_on_ctrl_c(self) -> None:
        """If it died of that, so does this process. A shell leaves a loop for such a death, and for no status."""
        if self._process.wait() == -signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)


def _with_loopback_exempt(command: Command) -> Command:
    """With any outer proxy that its environment names told to leave loopback alone."""
    if (already := command.environment.get("no_proxy") or command.environment.get("NO_PROXY")) == "*":
        return command
    exempt = ",".join(filter(None, (already, "127.0.0.1,localhost,::1")))
    return command.with_variables(NO_PROXY=exempt, no_proxy=exempt)
