"""The HTTP server: model calls go through the tool loop, and all else straight through."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager
from typing import Any, cast

import aiohttp
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from foveal.connect.background import Background
from foveal.connect.headers import bypasses
from foveal.connect.loop import run
from foveal.connect.proxy import guard, launch, live
from foveal.connect.proxy.board import Board, CallWatcher
from foveal.connect.proxy.guard import RefusalError
from foveal.connect.proxy.scopes import proven_scope, scope_of, with_query_key
from foveal.connect.proxy.upstream import Upstreams, end_to_end, forward, open_session, sender
from foveal.connect.relay import Relay
from foveal.connect.reporter import RelaySetup
from foveal.connect.tally import Meter, Totals
from foveal.connect.transport import InThread, Response, Transport
from foveal.errors import BudgetError, InputError, StoreError
from foveal.traces.finished import Finished
from foveal.wire.dialect import Dialect
from foveal.wire.formats import MODEL_REPLY, MODEL_ROUTE, OTHER_ROUTE, dialect_at

log = logging.getLogger("foveal")

THREADS = 4
"""The threads that work on the `Context`. They overlap waits on the store. More would only take more memory."""
_CROWD = 8  # Calls in flight, above which each saves memory at the cost of time.
_UPSTREAM_ERRORS = (aiohttp.ClientError, TimeoutError)


class ProxyOptions(Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: int = 0
    """Zero takes any free port."""
    upstreams: Upstreams = Upstreams()
    token: str = ""
    timeout: float = 600
    """Seconds for which the upstream may be silent, or the client leave its reply unread."""
    drain: float = 30
    """Seconds that calls in flight get to finish at shutdown."""
    renderer: live.Renderer | None = None
    """It draws the live page. Without one there is no page, and no content is kept for it."""

    def __post_init__(self) -> None:
        if not guard.is_loopback(self.host) and len(self.token) < 16:
            raise InputError(
                f"Listening on {self.host} lets other machines in. Set FOVEAL_TOKEN to a secret of at least "
                "16 characters, which clients then send in the Foveal-Token header."
            )
        if not (self.timeout > 0 and self.drain >= 0):
            raise InputError("The timeout must be above 0 seconds, and the drain time at least 0.")


class Proxy:
    url: str
    """Its address, once it listens."""
    link = ""
    """The link to the live page, with its token. Empty if there is no page."""

    def __init__(
        self, setup: RelaySetup, options: ProxyOptions, erasers: Sequence[Callable[[str], object]] = ()
    ) -> None:
        """`erasers` forget a scope wherever the listeners keep it."""
        self._setup, self._options, self._meter, self._board = setup, options, Meter(), Board()
        self._erasers = [setup.context.forget, self._board.forget, *erasers]
        self._live: live.LivePage | None = None
        self._calls: set[asyncio.Task[object]] = set()
        self._draining = False
        self._threads, self._places = ThreadPoolExecutor(THREADS, "foveal"), asyncio.Semaphore(THREADS)

    def totals(self) -> Totals:
        """The proxy knows more than its meter, such as the calls on routes that it does not curate."""
        return replace(self._meter.totals(), observing=self._setup.observe, uncurated=self._setup.notices.counts())

    @asynccontextmanager
    async def listening(self, bound: socket.socket | None = None) -> AsyncIterator[None]:
        """Serve for the length of the block, then drain. `bound` is a socket that is already open on the host."""
        options, background = self._options, Background.of(self._setup.context)
        bound = bound or launch.bind(options.host, options.port)
        self.url = launch.url_of(bound)
        if options.renderer:
            self._live = live.LivePage(self._board, options.renderer, self.totals, self.url)
            self.link = self._live.link
        app = web.Application()
        app.router.add_get("/{check:healthz|readyz}", self._health)
        app.router.add_route("*", live.PATH + "{rest:.*}", self._live_page)
        app.router.add_route("*", "/{path:.*}", self._handle)
        # No access log: a URL can hold a key.
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1, read_bufsize=2**20
        )
        async with open_session(options.timeout) as self._session:
            await runner.setup()
            try:
                await web.SockSite(runner, bound, backlog=1024).start()
                yield
                self._draining = True
                background.close()  # No call in flight waits for a summary any longer.
                if self._calls:
                    await asyncio.wait(self._calls, timeout=options.drain)
            finally:
                background.close()
                await runner.cleanup()
                self._threads.shutdown(cancel_futures=True)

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
        """These requests hold a token, so they never go upstream. Nor do they count as failed calls."""
        if not self._live:
            return RefusalError(404, "this proxy has no live page. Start it with --live.").response()
        return await self._live.handle(request)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        task, watcher = cast("asyncio.Task[object]", asyncio.current_task()), CallWatcher(self._board)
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
            if reason := dialect.why_unreadable(request.path, request.query):
                return await self._pass_through(request, reason)
            return await self._model_call(request, dialect, watcher)
        except (*_UPSTREAM_ERRORS, BudgetError, RefusalError) as error:
            return self._refusal(error, watcher).response()
        finally:
            self._calls.discard(task)

    def _metrics(self) -> web.Response:
        try:
            from foveal.connect.proxy.metrics import Metrics
        except ImportError:
            raise RefusalError(501, "metrics need the `metrics` extra, which installs prometheus-client.") from None
        return Metrics(self.totals(), len(self._calls)).response()

    async def _forget(self, request: web.Request) -> web.Response:
        if request.method != "DELETE":
            raise RefusalError(405, "this route takes only DELETE, which erases the caller's scope.")
        scope, erasing = proven_scope(with_query_key(request)), ExitStack()
        for erase in self._erasers:  # One that fails does not keep the others from being erased.
            erasing.callback(erase, scope)
        try:
            await asyncio.to_thread(erasing.close)
        except StoreError as error:
            log.warning("%s", error)
            raise RefusalError(503, "the scope is not wholly erased, since a store failed. Try again.") from None
        return web.json_response({"erased": scope})

    async def _model_call(self, request: web.Request, dialect: Dialect, watcher: CallWatcher) -> web.StreamResponse:
        def count(call: Finished) -> None:
            watcher.answered(call, self._meter.add(call))

        setup = replace(self._setup, listeners=[*self._setup.listeners, count], watcher=self._live and watcher)
        content = await guard.read_body(request)
        headers = with_query_key(request) if dialect.maker == "google" else request.headers
        async with self._turn_for_a_thread() as in_thread:
            body = guard.parse_body(content)
            relay = Relay(setup, dialect, body, scope_of(headers, body), headers, request.path)
            relay.saves_memory = len(self._calls) > _CROWD
            send = sender(self._session, self._options.upstreams.url_for(request), request, content)
            del content  # The sender lets go of it once it is sent.
            async with aclosing(run(relay, Transport(send, in_thread))) as output:
                return await self._reply(request, relay, output, watcher)

    @asynccontextmanager
    async def _turn_for_a_thread(self) -> AsyncIterator[InThread]:
        """Lets a new request in only when a thread is free, and lets the next in once its first work is done.

        So a burst waits as bytes, which take less memory than parsed JSON, and replies that are ready go ahead of it.
        """
        async with AsyncExitStack() as place:
            await place.enter_async_context(self._places)

            async def in_thread(work: Callable[[], Any]) -> Any:
                result = await asyncio.get_running_loop().run_in_executor(self._threads, work)
                await place.aclose()
                return result

            yield in_thread

    async def _reply(
        self, request: web.Request, relay: Relay, output: AsyncIterator[Any], watcher: CallWatcher
    ) -> web.StreamResponse:
        head: Response = await anext(output)
        if not relay.is_streamed or head.status != 200:
            whole = web.Response(status=head.status, headers=head.headers, body=await anext(output))
            await self._write(request, whole.prepare(request))
            await self._write(request, whole.write_eof())  # Now, since closing the loop starts the tracing.
            return whole
        response = web.StreamResponse(status=head.status, headers=head.headers)
        try:
            await self._write(request, response.prepare(request))
            async for chunk in output:
                await self._write(request, response.write(chunk))
        except (*_UPSTREAM_ERRORS, BudgetError) as error:
            if not relay.delivered:
                await self._write(request, response.write(relay.reply.fail(self._refusal(error, watcher).error)))
        return response

    async def _pass_through(self, request: web.Request, reason: str = "") -> web.StreamResponse:
        """`reason` is why a call in a known format cannot be curated."""
        url = self._options.upstreams.url_for(request)
        route = "/".join(url.raw_path.strip("/").split("/")[-3:])[-80:]  # The start of a gateway's path may be secret.
        unknown = f"Foveal does not know the route or format of POST /{route}"
        may_be_a_call = request.method == "POST" and not (bypasses(request.headers) or OTHER_ROUTE.search(route))
        if reason or (may_be_a_call and MODEL_ROUTE.search(route)):
            self._setup.notices.say(reason or unknown)
            may_be_a_call = False
        async with await forward(self._session, url, request) as upstream:
            response = web.StreamResponse(status=upstream.status, headers=end_to_end(upstream.headers.items()))
            try:
                await self._write(request, response.prepare(request))
                async for chunk in upstream.content.iter_any():
                    if may_be_a_call and MODEL_REPLY.search(chunk):
                        self._setup.notices.say(unknown)
                        may_be_a_call = False
                    await self._write(request, response.write(chunk))
            except _UPSTREAM_ERRORS:
                _hang_up(request)  # Ending the body properly would pass half of it off as the whole.
            return response

    async def _write(self, request: web.Request, writing: Awaitable[object]) -> None:
        """A slow client holds back the upstream, so nothing piles up here. One that stops reading is cancelled."""
        try:
            async with asyncio.timeout(self._options.timeout):
                await writing
        except (TimeoutError, ConnectionError):
            _hang_up(request)
            raise asyncio.CancelledError from None

    def _refusal(self, error: Exception, watcher: CallWatcher) -> RefusalError:
        if isinstance(error, RefusalError):
            refusal = error
        elif isinstance(error, BudgetError):  # In the words on which clients compact their own history.
            refusal = RefusalError(400, f"prompt is too long. {error}", "context_length_exceeded")
        else:  # Only the kind of error is told, since aiohttp's message can quote the URL and the headers.
            log.warning("The upstream call failed (%s).", type(error).__name__)
            refusal = RefusalError(502, f"the connection to the upstream failed ({type(error).__name__}).")
            if isinstance(error, TimeoutError):
                refusal = RefusalError(504, f"the upstream was silent for {self._options.timeout:g} seconds.")
        self._meter.refused(refusal.status)
        watcher.refused(refusal.status)
        return refusal


def _hang_up(request: web.Request) -> None:
    if request.transport:
        request.transport.abort()
