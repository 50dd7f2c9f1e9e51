"""The provider's HTTP server, on a thread of its own so that any test can call it."""

import asyncio
import base64
import json
import re
import threading
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from aiohttp import web

from . import aws, converse, gemini
from .model import APIS, Model
from .values import Break, Exchange, Fault, Json, RejectedError, Request, Reset, Stall, Status

CALLS = {"/messages": "messages", "/chat/completions": "chat", "/responses": "responses"}
COUNTS = {"/messages/count_tokens": "messages", "/responses/input_tokens": "responses"}
# Vertex and Bedrock name the model in the path.
CLOUD = re.compile(r"/models?/(?P<model>[^/]+)[:/](?P<verb>rawPredict|streamRawPredict|invoke[a-z-]*)$")
ROUTES = {
    "gemini": re.compile(r"/models/(?P<model>[^/:]+):(?P<verb>generateContent|streamGenerateContent|countTokens)$"),
    "converse": re.compile(r"/model/(?P<model>.+)/(?P<verb>converse|converse-stream)$"),
}
BEDROCK_STREAM = "invoke-with-response-stream"


class Provider(Model):
    url: str  # Set on entry, with no /v1.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.other_requests: list[str] = []  # "METHOD /path" of all that was not a call to the model.
        self._faults: deque[Fault | None] = deque()
        self._summary_faults: deque[Fault | None] = deque()
        self._crashes: list[Exception] = []

    def fail(self, *faults: Fault | None) -> None:
        """Apply one fault to each of the next calls. None lets a call through."""
        self._faults.extend(faults)

    def fail_summaries(self, *faults: Fault | None) -> None:
        """The same for Foveal's requests for a summary, which `fail` leaves alone."""
        self._summary_faults.extend(faults)

    def __enter__(self) -> Self:
        app = web.Application(client_max_size=1 << 28)
        app.router.add_route("*", "/{path:.*}", self._route)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._crashes:  # Such as an assertion in the script, which a client's retries would hide.
            raise self._crashes[0]

    async def _listen(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _route(self, http: web.Request) -> web.StreamResponse:
        for api, route in ROUTES.items():
            if http.method == "POST" and (found := route.search(http.path)):
                return await self._addressed(http, api, found["model"], found["verb"])
        path = http.path.removeprefix("/v1")
        cloud = CLOUD.search(path)
        if http.method == "POST" and (cloud or path in CALLS):
            body = json.loads(await http.read())
            body |= {"model": cloud["model"]} if cloud else {}
            request = self.request(CALLS.get(path, "messages"), body, http.headers, http.path_qs)
            return await self._call(http, request, bool(body.get("stream")) or path.endswith(BEDROCK_STREAM))
        self.other_requests.append(f"{http.method} {http.path_qs}")
        if http.method == "POST" and path in COUNTS:
            try:
                return web.json_response({"input_tokens": self.count(COUNTS[path], await http.json())})
            except RejectedError as rejection:
                return web.json_response(APIS[COUNTS[path]].error(400, str(rejection)), status=400)
        if path == "/models":
            return web.json_response({"object": "list", "data": [], "models": [], "has_more": False})
        upgrade = "Upgrade" in http.headers
        return web.json_response({"error": {"message": "No such route."}}, status=426 if upgrade else 404)

    async def _addressed(self, http: web.Request, api: str, model: str, verb: str) -> web.StreamResponse:
        """A call in a format that has the model in its path."""
        content = await http.read()
        body = json.loads(content) | {"model": model}
        if verb == "countTokens":
            return self._count_tokens(http, body)
        request = self.request(api, body, http.headers, http.path_qs)
        if not _is_authentic(api, http, content):
            refusal = RejectedError("credentials", "The key is missing, or the signature does not match.")
            return _whole(self._failed(request, 403, str(refusal), refusal))
        return await self._call(http, request, "stream" in verb)

    def _count_tokens(self, http: web.Request, body: Json) -> web.Response:
        self.other_requests.append(f"{http.method} {http.path_qs}")
        try:
            return web.json_response({"totalTokens": self.count("gemini", body.get("generateContentRequest", body))})
        except RejectedError as rejection:
            return web.json_response(gemini.error(400, str(rejection)), status=400)

    def _failed(self, request: Request, status: int, message: str, rejection: RejectedError | None = None) -> Exchange:
        return self._logged(Exchange(request, status, rejection, response=APIS[request.api].error(status, message)))

    async def _call(self, http: web.Request, request: Request, streams: bool) -> web.StreamResponse:
        faults = self._summary_faults if request.asks_for_summary else self._faults
        fault = faults.popleft() if faults else None
        if isinstance(fault, Status):
            return _whole(self._failed(request, fault.code, fault.message), fault.headers)
        try:
            exchange = self.exchange(request)
        except Exception as crash:
            self._crashes.append(crash)
            return _whole(self._failed(request, 400, f"The script raised {crash!r}"))
        headers = {"request-id": f"req_{len(self.log)}", "x-request-id": f"req_{len(self.log)}"}
        try:
            if streams and exchange.status == 200:
                return await _stream(http, exchange, fault, headers)
            await _suffer(http, fault)
            return _whole(exchange, headers)
        except (asyncio.CancelledError, ConnectionError):
            if not isinstance(fault, Reset):
                exchange.abandoned.set()
            raise asyncio.CancelledError from None


def _is_authentic(api: str, http: web.Request, content: bytes) -> bool:
    if api == "converse":
        return aws.is_authentic(http, content)
    return any((http.headers.get("x-goog-api-key"), http.headers.get("authorization"), http.query.get("key")))


def _whole(exchange: Exchange, headers: Mapping[str, str] | None = None) -> web.Response:
    response = web.json_response(exchange.response, status=exchange.status, headers=headers)
    if exchange.request.api == "converse" and exchange.status != 200:
        response.headers["x-amzn-errortype"] = converse.error_type(exchange.status)
    return response


async def _stream(http: web.Request, exchange: Exchange, fault: Fault | None, headers: Json) -> web.StreamResponse:
    request, response = exchange.request, web.StreamResponse(headers=headers)
    events = list(APIS[request.api].events(exchange.response, request.body))
    if isinstance(fault, Break):
        events[fault.after :] = [_error_event(request.api, fault)]
    response.content_type, frames = _framed(http, request.api, events)
    await response.prepare(http)
    for sent, frame in enumerate(frames):
        if fault and fault.after == sent:
            await _suffer(http, fault)
        await response.write(frame)
    return response


async def _suffer(http: web.Request, fault: Fault | None) -> None:
    if isinstance(fault, Stall):
        fault.reached.set()
        while not fault.resume.is_set():
            await asyncio.sleep(0.01)
    elif isinstance(fault, Reset):
        http.transport.close()
        raise ConnectionResetError


def _error_event(api: str, fault: Break) -> Json:
    error, kind = APIS[api].error(fault.code, fault.message), converse.error_type(fault.code)
    return error if api == "gemini" else {kind[0].lower() + kind[1:]: error}


def _framed(http: web.Request, api: str, events: list[Json]) -> tuple[str, list[bytes]]:
    if http.path.endswith(BEDROCK_STREAM):
        events = [{"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}} for event in events]
    if api == "converse" or http.path.endswith(BEDROCK_STREAM):
        return "application/vnd.amazon.eventstream", [aws.frame(*item) for event in events for item in event.items()]
    if api == "gemini" and http.query.get("alt") != "sse":  # Then it streams one JSON array.
        items = [f"{',' if n else '['}{json.dumps(event)}\r\n".encode() for n, event in enumerate(events)]
        return "application/json", [*items, b"]"]
    frames = [_sse_frame(event, "\r\n" if api == "gemini" else "\n") for event in events]
    return "text/event-stream", frames + [b"data: [DONE]\n\n"] * (api == "chat")


def _sse_frame(event: Json, end: str) -> bytes:
    name = f"event: {event['type']}{end}" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}{end}{end}".encode()
