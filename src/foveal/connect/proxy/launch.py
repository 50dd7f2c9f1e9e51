"""Starting a command that is pointed at the proxy. The port is bound first, so the proxy may still be loading."""

import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from foveal.connect.proxy.agents import pointed_at
from foveal.connect.proxy.command import Command
from foveal.connect.proxy.detour import Entrance
from foveal.errors import InputError


@contextmanager
def prepared(
    given: Command, host: str, port: int, has_upstream: bool, others: Sequence[str]
) -> Iterator[tuple[socket.socket, Command]]:
    """The socket on which calls wait for the proxy, and the command that makes them. May raise `DirectError`."""
    is_ipv6 = ":" in host
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from None
    with bound, TemporaryDirectory(prefix="foveal-") as folder:
        url = f"http://{f'[{host}]' if is_ipv6 else host}:{bound.getsockname()[1]}"
        command = pointed_at(Entrance(url, Path(folder), has_upstream, others), given)
        yield bound, _with_loopback_exempt(command).with_variables(FOVEAL_PROXY=url)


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
