"""How `foveal status` finds a proxy: each leaves the link to its live page in a file that only its user can read."""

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


@contextmanager
def announced(link: str) -> Iterator[None]:
    """A home that cannot be written to costs only `foveal status`."""
    name = str(os.getpid())
    if link:
        _sweep()
        with suppress(OSError):
            _write(name, link)
    try:
        yield
    finally:
        with suppress(OSError):
            (_folder() / name).unlink()


def links() -> list[str]:
    """Newest first. A proxy that was killed has left its link behind."""
    found = []
    for path in _folder().glob("[0-9]*"):
        with suppress(OSError, ValueError):
            found.append((path.stat().st_mtime, path.read_text(encoding="utf-8")))
    return [link for _, link in sorted(found, reverse=True)]


def addresses() -> list[str]:
    """Of the proxies that this user runs, and the one that this process runs under, as a base URL may spell them."""
    found = [f"http://{urlsplit(link).netloc}" for link in (*links(), os.environ.get(VARIABLE)) if link]
    return [*found, *(url.replace("//127.0.0.1:", "//localhost:") for url in found)]


def last_opened() -> str:
    """What `foveal run` noted when its proxy last opened."""
    try:
        return (_folder() / "opened").read_text(encoding="ascii")
    except (OSError, ValueError):
        return ""


def note_opened(text: str) -> None:
    with suppress(OSError):
        if text != last_opened():
            _write("opened", text)


def connect(link: str) -> socket.socket:
    url = urlsplit(link)
    return socket.create_connection((url.hostname, url.port or 0), _PATIENCE)


def _sweep() -> None:
    """Removes the links at which nothing listens."""
    for path in _folder().glob("[0-9]*"):
        with suppress(OSError, ValueError):
            try:
                connect(path.read_text(encoding="utf-8")).close()
            except ConnectionRefusedError:
                path.unlink()


def _write(name: str, text: str) -> None:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(_folder() / name, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(text)


def _folder() -> Path:
    return user_state_path("foveal") / "running"
