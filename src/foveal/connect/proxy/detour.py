"""Letting the command that the proxy started say where each of its calls was going.

An agent with many providers has many base URLs, from its catalogue, its settings and its logins. Each call keeps its
own, as `/via/SECRET/https/api.example.com/v1/...`, so no key can reach another provider. Only the command is told the
secret, so nobody else can name an upstream. A URL that may stand on a command line, where other users can read it, has
in the secret's place a signature that is good for its own host alone.
"""

import hmac
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from foveal.connect.proxy.command import DirectError

MAKERS = ("https://api.anthropic.com", "https://api.openai.com", "https://generativelanguage.googleapis.com")
_SECRET = os.urandom(16).hex()


class ProxyAddress(NamedTuple):
    """Where the proxy is, and what else it takes to point an agent at it."""

    url: str
    folder: Path
    """A private folder for the agent's extra settings. It lasts as long as the command."""
    has_upstream: bool = False
    """Whether the user chose an upstream."""
    others: Sequence[str] = ()
    """The addresses of other Foveal proxies. A call is curated only once."""

    @property
    def to_anywhere(self) -> str:
        """What comes before the scheme of the call's own URL."""
        return f"{self.url}/via/{_SECRET}/"

    def to(self, base: str) -> str:
        """The base URL that leads to `base` through the proxy."""
        if other := self.other_at(base):
            raise DirectError(f"its calls already go through Foveal, at {other}")
        scheme, _, rest = base.partition("://")
        if scheme not in ("http", "https") or set(rest) & set("@?#"):
            raise DirectError("its base URL is not an http or https URL without a password or query")
        return f"{self.url}/via/{_signature(f'{scheme}/{rest}')}/{scheme}/{rest}"

    def other_at(self, base: str) -> str | None:
        return next((url for url in self.others if f"{base}/".startswith(f"{url}/")), None)

    def write_file(self, name: str, text: str) -> Path:
        (path := self.folder / name).write_text(text, encoding="utf-8")
        return path


def is_allowed(proof: str, target: str) -> bool:
    offered = proof.encode(errors="replace")
    return any(hmac.compare_digest(offered, each.encode()) for each in (_SECRET, _signature(target)))


def _signature(target: str) -> str:
    origin = "/".join(target.lower().split("/")[:2])
    return hmac.digest(_SECRET.encode(), origin.encode(errors="replace"), "sha256").hex()[:32]
