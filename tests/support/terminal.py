"""An interactive shell in a real terminal, on a tmux server of its own."""

import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from tests.support.outside import program


class Terminal:
    def __init__(self, shell: str, folder: Path, environment: Mapping[str, str]) -> None:
        self._tmux = [program("tmux"), "-f", "/dev/null", "-S", str(folder / f"{shell}.socket")]
        session = ["new-session", "-d", "-x", "200", "-y", "200", "-c", str(folder), program(shell), "-i"]
        subprocess.run([*self._tmux, *session], env=environment, check=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._send("kill-server")

    def type(self, text: str) -> None:
        self._send("send-keys", "-l", text)

    def press(self, *keys: str) -> None:
        self._send("send-keys", *keys)

    def enter(self, line: str) -> None:
        self.type(line)
        self.press("Enter")

    def showing(self, text: str) -> str:
        """The screen, once it has this text."""
        deadline = time.monotonic() + 120
        while text not in (screen := self._send("capture-pane", "-p", "-J")):
            assert time.monotonic() < deadline, f"No {text!r} in:\n{screen.strip()}"
            time.sleep(0.1)
        return screen

    def _send(self, *words: str) -> str:
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True, check=True).stdout
