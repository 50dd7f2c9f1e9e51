"""The routes of the live page. It shows content and steers the model, so every one of them needs the run's token."""

import secrets
from collections.abc import Callable, Sequence
from hmac import compare_digest
from typing import Protocol

import msgspec
from aiohttp import web
from msgspec import Struct

from foveal.connect.proxy import guard
from foveal.connect.proxy.live.board import Board
from foveal.connect.proxy.live.watched import Watched
from foveal.connect.proxy.refusal import RefusalError
from foveal.connect.tally import Totals
from foveal.curate.settings import Pin
from foveal.errors import InputError
from foveal.meter.net import Net
from foveal.traces.finished import Identity
from foveal.wire.fields import encode
from foveal.wire.model import Json

PATH = "/foveal/live"
_LARGEST_ORDER = 2**18  # Bytes.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Scene(Struct, frozen=True):
    totals: Totals
    conversations: Sequence[Watched]
    """The main one is first."""
    net_of: Callable[[Identity], Net]


class Front(Protocol):
    """How the board looks, which is for a higher layer to say."""

    def page(self) -> str: ...
    def state(self, scene: Scene, conversation: int, cut: int) -> Json: ...
    def status(self, scene: Scene) -> str: ...


class Order(Struct, frozen=True, forbid_unknown_fields=True):
    conversation: int
    cut: bool = False
    pin: str | None = None
    pin_row: str | None = None
    unpin: int | None = None


class Routes:
    def __init__(self, front: Front, totals: Callable[[], Totals], net_of: Callable[[Identity], Net]) -> None:
        self.board, self._token = Board(), secrets.token_urlsafe(18)
        self._front, self._totals, self._net_of = front, totals, net_of

    def link(self, proxy: str) -> str:
        return f"{proxy}{PATH}?token={self._token}"

    async def handle(self, request: web.Request) -> web.Response:
        guard.refuse_other_origins(request)
        if not compare_digest(request.query.get("token", "").encode(errors="replace"), self._token.encode()):
            raise RefusalError(401, "the live page needs this run's token. `foveal status --link` prints the link.")
        try:
            response = await self._answer(request)
        except (InputError, msgspec.DecodeError, UnicodeError) as error:
            raise RefusalError(400, str(error)) from None
        response.headers.update(_HEADERS)
        return response

    async def _answer(self, request: web.Request) -> web.Response:
        match request.method, request.path.removeprefix(PATH):
            case "GET", "":
                return web.Response(text=self._front.page(), content_type="text/html")
            case "GET", "/status":
                totals = self._totals()
                with self.board.reading() as conversations:
                    return web.Response(text=self._front.status(Scene(totals, conversations, self._net_of)))
            case "GET", "/state":
                return self._state(request)
            case "POST", "/order":
                if not 0 < (request.content_length or 0) <= _LARGEST_ORDER:
                    raise InputError(f"An order must give its length, which may be up to {_LARGEST_ORDER >> 10} KiB.")
                self._obey(msgspec.json.decode(await request.read(), type=Order))
                return web.Response(status=204)
        raise RefusalError(404, "the live page has no such route.")

    def _state(self, request: web.Request) -> web.Response:
        """204 if the page already has it."""
        version, totals = self.board.version, self._totals()
        version += sum(totals.uncurated.values())  # A call on an unknown route never reaches the board.
        if request.query.get("has") == str(version):
            return web.Response(status=204)
        chosen = (_number(request.query.get(name, "")) for name in ("conversation", "cut"))
        with self.board.reading() as conversations:
            state = self._front.state(Scene(totals, conversations, self._net_of), *chosen)
        return web.Response(body=encode(state | {"version": version}), content_type="application/json")

    def _obey(self, order: Order) -> None:
        with self.board.ordering(order.conversation) as watched:
            if order.unpin is not None:
                watched.unpin(order.unpin)
            if order.pin_row is not None:
                watched.pin(watched.row(order.pin_row))
            if order.pin is not None:
                watched.pin(Pin(order.pin.strip()))
            watched.wants_a_cut |= order.cut


def _number(text: str) -> int:
    return int(text[:9]) if text.isdecimal() else 0
