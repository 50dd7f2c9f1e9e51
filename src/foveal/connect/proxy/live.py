"""The routes of the live page. It shows content and steers the model, so every one of them needs the run's token.

A token dies with its run, since a page that polls a stopped proxy hands it to whatever takes the port. So that an open
page can go on after a restart, it is given a key that it never sends, from which it works out the next token:

    key = HMAC(the user's secret, the proxy's address)        token = HMAC(key, the run's public name)
"""

import asyncio
import hmac
import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

import msgspec
from aiohttp import web
from msgspec import Struct
from platformdirs import user_state_path

from foveal.connect.proxy import guard
from foveal.connect.proxy.board import Board, BoardEntry, named
from foveal.connect.proxy.guard import RefusalError
from foveal.connect.tally import Totals
from foveal.curate.settings import Pin
from foveal.errors import InputError, StoreError
from foveal.wire.fields import encode
from foveal.wire.model import Json

PATH = "/foveal/live"
_LARGEST_ORDER = 2**18  # Bytes.
_SECRET_BYTES = 32
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Renderer(Protocol):
    """Puts the board into words. `render.live` is one. The main conversation is always first."""

    def page(self) -> str: ...
    def state(self, totals: Totals, entries: Sequence[BoardEntry], shown: BoardEntry | None, cut: int) -> Json: ...
    def text(self, text: str) -> str: ...
    def status(self, totals: Totals, entries: Sequence[BoardEntry]) -> str: ...


class Order(Struct, frozen=True, forbid_unknown_fields=True):
    """What the user asked for on the page."""

    conversation: str | int
    cut: bool = False
    pin: str | None = None
    pin_row: str | None = None
    unpin: int | None = None


class LivePage:
    def __init__(self, board: Board, renderer: Renderer, totals: Callable[[], Totals], proxy: str) -> None:
        """`proxy` is the address at which it listens."""
        self._board, self._renderer, self._totals = board, renderer, totals
        self._run, self._key = secrets.token_hex(16), _derived(_users_secret(), proxy)
        self._token = _derived(self._key.encode(), self._run)
        self.link = f"{proxy}{PATH}?token={self._token}"

    async def handle(self, request: web.Request) -> web.Response:
        try:
            guard.refuse_other_origins(request)
        except RefusalError as refusal:
            return refusal.response()
        try:
            response = await self._answer(request)
        except (InputError, msgspec.DecodeError, UnicodeError) as error:
            response = RefusalError(400, str(error)).response()
        except StoreError:
            response = RefusalError(503, "the store has failed, so a restart would undo that change.").response()
        response.headers.update(_HEADERS | {"Foveal-Run": self._run})
        return response

    async def _answer(self, request: web.Request) -> web.Response:
        has_token = hmac.compare_digest(request.query.get("token", "").encode(errors="replace"), self._token.encode())
        match request.method, request.path.removeprefix(PATH):
            case "GET", "":  # It holds no content, and can explain or mend a bad token.
                page = self._renderer.page()
                return web.Response(status=200 if has_token else 401, text=page, content_type="text/html")
            case _ if not has_token:
                refusal = "the live page needs this run's token. `foveal status --link` prints the link."
                return RefusalError(401, refusal).response()
            case "GET", "/status":
                totals = self._totals()
                with self._board.reading() as entries:
                    return web.Response(text=self._renderer.status(totals, entries))
            case "GET", "/state":
                return self._state(request.query)
            case "GET", "/text":
                with self._board.reading() as entries:
                    entry = named(request.query.get("conversation", ""), entries)
                    return web.Response(text=self._renderer.text(entry.row(request.query.get("row", "")).text))
            case "POST", "/order":
                if not 0 < (request.content_length or 0) <= _LARGEST_ORDER:
                    raise InputError(f"An order must give its length, which may be up to {_LARGEST_ORDER >> 10} KiB.")
                await asyncio.to_thread(self._obey, msgspec.json.decode(await request.read(), type=Order))
                return web.Response(status=204)
        return RefusalError(404, "the live page has no such route.").response()

    def _state(self, query: Mapping[str, str]) -> web.Response:
        """All that the page shows, or 204 if nothing has changed."""
        changes, totals = self._board.version, self._totals()
        version = f"{self._run}.{changes}.{hash(repr(totals))}"  # Some calls never reach the board.
        if query.get("has") == version:
            return web.Response(status=204)
        name, cut = query.get("conversation"), query.get("cut", "")
        with self._board.reading() as entries:
            shown = next((each for each in entries if not name or name in each.names), None)
            state = self._renderer.state(totals, entries, shown, int(cut[:9]) if cut.isdecimal() else 0)
        state |= {"version": version, "run": self._run, "key": self._key}
        return web.Response(body=encode(state), content_type="application/json")

    def _obey(self, order: Order) -> None:
        with self._board.ordering(str(order.conversation)) as entry:
            if order.unpin is not None:
                entry.unpin(order.unpin)
            if order.pin_row is not None:
                entry.pin_row(order.pin_row)
            if order.pin is not None:
                entry.pin(Pin(order.pin.strip()))
            entry.wants_a_cut |= order.cut


def _users_secret() -> bytes:
    """From a file that only the user can read. Without one, a page cannot outlast the run."""
    path, fresh = user_state_path("foveal") / "live.key", secrets.token_bytes(_SECRET_BYTES)
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(fresh)
        if len(kept := path.read_bytes()) == _SECRET_BYTES:
            return kept
    return fresh


def _derived(key: bytes, name: str) -> str:
    return hmac.digest(key, name.encode(), "sha256")[:16].hex()
