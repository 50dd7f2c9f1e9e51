"""The HTTP server: model calls go through the tool loop, and all else straight through."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import cast

import aiohttp
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from foveal.connect import uncurated
from foveal.connect.background import Background
from foveal.connect.drivers import Head, drive_async, exchange_on_this_loop
from foveal.connect.headers import bypasses
from foveal.connect.loop import run
from foveal.connect.proxy import guard
from foveal.connect.proxy.client import Client
from foveal.connect.proxy.live import routes
from foveal.connect.proxy.live.board import Board, Follower
from foveal.connect.proxy.refusal import RefusalError, refusal_for
from foveal.connect.proxy.scopes import proven_scope, scope_of, with_query_key
from foveal.connect.proxy.upstream import ModelCall, Upstreams, end_to_end, forward, open_session
from foveal.connect.proxy.workers import Workers
from foveal.connect.relay import Relay, Setup
from foveal.connect.tally import Meter, Totals
from foveal.errors import BudgetError, InputError, StoreError
from foveal.traces.finished import Finished
from foveal.wire.dialect import Dialect
from foveal.wire.formats import dialect_at

log = logging.getLogger("foveal")
_CROWD = 8
_NOT_EVENTS = "its stream is not made of events. Add alt=sse to the URL"


class Serving(Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: int = 0
    """Zero takes any free port."""
    upstreams: Upstreams = Upstreams()
    token: str = ""
    timeout: float = 600
    """Seconds for which the upstream may be silent, or the client leave its reply unread."""
    drain: float = 30
    """Seconds that calls in flight get to finish at shutdown."""
    front: routes.Front | None = None
    """Without one there is no live page, and no content is kept for it."""

    def __post_init__(self) -> None:
        if not guard.is_loopback(self.host) and len(self.token) < 16:
            raise InputError(
                f"Listening on {self.host} lets other machines in. Set FOVEAL_TOKEN to a secret of at least "
                "16 characters, which clients then send in the Foveal-Token header."
            )
        if not 0 <= self.port < 2**16:
            raise InputError(f"The port must be between 0 and 65535, not {self.port}.")
        if not (self.timeout > 0 and self.drain >= 0):
            raise InputError("The timeout must be above 0 seconds, and the drain time at least 0.")


class Proxy:
    url: str
    """Set once it listens."""

    def __init__(self, setup: Setup, options: Serving, erasers: Sequence[Callable[[str], object]] = ()) -> None:
        """`erasers` forget a scope wherever the listeners keep it."""
        self.tally = Meter()
        self._setup, self._options, self._board = setup, options, Board()
        self._erasers = [setup.context.forget, self._board.forget, *erasers]
        self._live: routes.Routes | None = None
        self._calls: set[asyncio.Task[object]] = set()
        self._draining = False
        self._workers = Workers()

    @property
    def link(self) -> str:
        """To the live page, with its token. Empty if there is none."""
        return self._live.link if self._live else ""

    def totals(self) -> Totals:
        return self.tally.totals(observing=self._setup.observe, uncurated=self._setup.notices.counts())

    @asynccontextmanager
    async def listening(self, bound: socket.socket | None = None) -> AsyncIterator[None]:
        """Serve for the length of the block, then drain. `bound` is a socket that is already open on the host."""
        app = web.Application()
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._health)
        app.router.add_route("*", routes.PATH + "{rest:.*}", self._live_page)
        app.router.add_route("*", "/{path:.*}", self._handle)
        # No access log: a URL can hold a key.
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1, read_bufsize=2**20
        )
        host, port = self._options.host, self._options.port
        async with open_session(self._options.timeout) as self._session:
            await runner.setup()
            try:
                try:
                    site = partial(web.SockSite, runner, bound) if bound else partial(web.TCPSite, runner, host, port)
                    await site(backlog=1024).start()
                except OSError as error:
                    raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
                host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
                self.url = f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
                if front := self._options.front:
                    self._live = routes.Routes(self._board, front, self.totals, self.url)
                yield
                self._draining = True
                Background.of(self._setup.context).close()  # No call in flight waits for a summary any longer.
                if self._calls:
                    await asyncio.wait(self._calls, timeout=self._options.drain)
            finally:
                Background.of(self._setup.context).close()
                await runner.cleanup()
                self._workers.close()

    def abandon(self) -> None:
        """Stop waiting for the calls in flight."""
        for call in self._calls:
            call.cancel()

    async def _health(self, request: web.Request) -> web.Response:
        """Open to all, since a load balancer has no token. It tells nothing else."""
        if self._draining and request.path == "/readyz":
            return web.Response(status=503, text="draining\n")
        return web.Response(text="ok\n")

    async def _live_page(self, request: web.Request) -> web.Response:
        """Never passed on, since its address holds a token. Nor is a refusal counted: it is no client's."""
        try:
            if not self._live:
                raise RefusalError(404, "this proxy has no live page. Start it with --live.")
            return await self._live.handle(request)
        except RefusalError as refusal:
            return refusal.response()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        task, follower = cast("asyncio.Task[object]", asyncio.current_task()), Follower(self._board)
        try:
            guard.admit(request, self._options.token)
            if request.path == "/metrics" and request.method == "GET":
                return self._metrics()
            if self._draining:
                raise RefusalError(503, "the proxy is shutting down.")
            self._calls.add(task)
            if request.path == "/foveal/scope":
                return await self._forget(request)
            dialect = dialect_at(request.method, request.path)
            if dialect is None or bypasses(request.headers):
                return await self._pass_through(request)
            if request.path.endswith(":streamGenerateContent") and request.query.get("alt") != "sse":
                return await self._pass_through(request, _NOT_EVENTS)
            return await self._model_call(request, dialect, follower)
        except (aiohttp.ClientError, TimeoutError, BudgetError, RefusalError) as error:
            return self._refusal(error, follower).response()
        finally:
            self._calls.discard(task)

    def _metrics(self) -> web.Response:
        try:
            from foveal.connect.proxy.metrics import exposition
        except ImportError:
            raise RefusalError(501, "metrics need the `metrics` extra, which installs prometheus-client.") from None
        return exposition(self.tally, len(self._calls))

    async def _forget(self, request: web.Request) -> web.Response:
        if request.method != "DELETE":
            raise RefusalError(405, "this route takes only DELETE, which erases the caller's scope.")
        scope = proven_scope(with_query_key(request))
        try:
            await asyncio.to_thread(self._erase, scope)
        except StoreError as error:
            log.warning("%s", error)
            raise RefusalError(503, "the scope is not wholly erased, since a store failed. Try again.") from None
        return web.json_response({"erased": scope})

    def _erase(self, scope: str) -> None:
        with ExitStack() as each:  # One that fails does not keep the others from being erased.
            for erase in self._erasers:
                each.callback(erase, scope)

    async def _model_call(self, request: web.Request, dialect: Dialect, follower: Follower) -> web.StreamResponse:
        def count(call: Finished) -> None:
            follower.answered(call, self.tally.add(call))

        setup = replace(self._setup, listeners=[*self._setup.listeners, count], watcher=self._live and follower)
        content = await guard.read_body(request)
        headers = with_query_key(request) if dialect.maker == "google" else request.headers
        async with self._workers.admitted() as in_thread:
            body = guard.parse_body(content)
            relay = Relay(setup, dialect, body, scope_of(headers, body), headers, request.path)
            relay.is_frugal = len(self._calls) > _CROWD
            connect = partial(ModelCall, self._session, self._options.upstreams.url_for(request), request)
            call, relay.resend = connect(content), exchange_on_this_loop(partial(connect, b""))
            del content  # The call lets go of it once it is sent.
            async with aclosing(drive_async(run(relay), call, in_thread)) as output:
                return await self._reply(Client(request, self._options.timeout), relay, output, follower)

    async def _reply(
        self, client: Client, relay: Relay, output: AsyncIterator[Head | bytes], follower: Follower
    ) -> web.StreamResponse:
        head, chunks = cast(Head, await anext(output)), cast(AsyncIterator[bytes], output)
        if not relay.is_streamed or head.status != 200:
            whole = web.Response(status=head.status, headers=head.headers, body=await anext(chunks))
            await client.send(whole)  # Now, since closing the loop starts the tracing.
            return whole
        response = web.StreamResponse(status=head.status, headers=head.headers)
        try:
            await client.relay(response, chunks)
        except (aiohttp.ClientError, TimeoutError, BudgetError) as error:
            if not relay.delivered:
                await client.write(response, relay.reply.fail(self._refusal(error, follower).error))
        return response

    async def _pass_through(self, request: web.Request, reason: str = "") -> web.StreamResponse:
        """`reason` is why a call in a known format cannot be curated."""
        client, url = Client(request, self._options.timeout), self._options.upstreams.url_for(request)
        may_be_a_call = request.method == "POST" and not bypasses(request.headers)
        if reason or (may_be_a_call and uncurated.names_a_model_call(url.raw_path)):
            self._setup.notices.say(reason or uncurated.unknown_route(url.raw_path))
            may_be_a_call = False
        async with await forward(self._session, url, request) as upstream:
            chunks: AsyncIterator[bytes] = upstream.content.iter_any()
            chunks = self._noticing(url.raw_path, chunks) if may_be_a_call else chunks
            response = web.StreamResponse(status=upstream.status, headers=end_to_end(upstream.headers.items()))
            try:
                await client.relay(response, chunks)
            except (aiohttp.ClientError, TimeoutError):
                client.hang_up()  # Ending the body properly would pass half of it off as the whole.
            return response

    async def _noticing(self, path: str, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """A route may have any name, and the reply still give away a call to a model."""
        is_said = False
        async for chunk in chunks:
            if not is_said and (is_said := uncurated.shows_a_model_call(path, chunk)):
                self._setup.notices.say(uncurated.unknown_route(path))
            yield chunk

    def _refusal(self, error: Exception, follower: Follower) -> RefusalError:
        refusal = refusal_for(error, self._options.timeout)
        self.tally.refusals[refusal.status] += 1
        follower.refused(refusal.status)
        return refusal
