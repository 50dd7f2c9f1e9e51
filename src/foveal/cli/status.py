"""`foveal status`: one line on the running proxy. A status line runs it again and again, so it imports little.

To be found, each proxy leaves the link to its live page in a file that only its user can read.
"""

import argparse
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_state_path

VARIABLE = "FOVEAL_PROXY"
"""The proxy's address, for the command that it runs. The link holds a token, so that is not handed down."""
_PATIENCE = 0.5  # Seconds.
_LONGEST_REPLY = 4_096


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--link", action="store_true", help="print the link to the live page, with its token")


def run(args: argparse.Namespace) -> int:
    for link in links().values():
        if _is_meant(link) and (line := _ask(link)):
            print(link if args.link else line)
            return 0
    print("Foveal is off")
    return int(args.link)  # A status line shows nothing of a command that fails.


def _is_meant(link: str) -> bool:
    """Inside an agent, only that agent's own proxy counts."""
    own = os.environ.get(VARIABLE)
    if own is None and "CLAUDECODE" in os.environ:
        own = os.environ.get("ANTHROPIC_BASE_URL", "").replace("//localhost:", "//127.0.0.1:")
    return own is None or link.startswith(f"{own.rstrip('/')}/")


def _ask(link: str) -> str:
    """Empty if the proxy has gone. Importing an HTTP client would take as long as all the rest."""
    with suppress(OSError, ValueError), _connect(link) as connection, connection.makefile("rb") as reply:
        url = urlsplit(link)
        connection.sendall(f"GET {url.path}/status?{url.query} HTTP/1.0\r\n\r\n".encode())
        line = reply.read(_LONGEST_REPLY).decode().partition("\r\n\r\n")[2]
        return line if line.startswith("Foveal") and line.isprintable() else ""
    return ""


@contextmanager
def announced(link: str) -> Iterator[None]:
    """It also removes the links at which nothing listens, which a proxy that was killed leaves behind."""
    name = str(os.getpid())
    if link:
        for path, other in links().items():
            with suppress(OSError, ValueError):
                try:
                    _connect(other).close()
                except ConnectionRefusedError:
                    path.unlink()
        leave(name, link)
    try:
        yield
    finally:
        with suppress(OSError):
            (folder() / name).unlink()


def links() -> dict[Path, str]:
    """By their files, newest first."""
    found = []
    for path in folder().glob("[0-9]*"):
        with suppress(OSError, ValueError):
            found.append((path.stat().st_mtime, path, path.read_text(encoding="utf-8")))
    return {path: link for _, path, link in sorted(found, reverse=True)}


def addresses() -> list[str]:
    """Of the proxies that this user runs, and the one that this process runs under, as a base URL may spell them."""
    found = [f"http://{urlsplit(link).netloc}" for link in (*links().values(), os.environ.get(VARIABLE)) if link]
    return [*found, *(url.replace("//127.0.0.1:", "//localhost:") for url in found)]


def folder() -> Path:
    return user_state_path("foveal") / "running"


def leave(name: str, text: str) -> None:
    """Writes a private file in that folder. A home that cannot be written to is no reason to stop."""
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(folder() / name, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(text.encode())


def _connect(link: str) -> socket.socket:
    url = urlsplit(link)
    return socket.create_connection((url.hostname, url.port or 0), _PATIENCE)
