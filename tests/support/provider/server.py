"""The provider's HTTP server, on a thread of its own so that any test can call it."""

import asyncio
import base64
import json
import re
import struct
import threading
import zlib
from collections import deque
from typing import Any, Self

from aiohttp import web

from .model import APIS, Model
from .values import Exchange, Fault, Json, RejectedError, Request, Reset, Stall, Status

CALLS = {"/messages": "messages", "/chat/completions": "chat", "/responses": "responses"}
COUNTS = {"/messages/count_tokens": "messages", "/responses/input_tokens": "responses"}
# Vertex and Bedrock name the model in the path.
CLOUD = re.compile(r"/models?/(?P<model>[^/]+)[:/](?P<verb>rawPredict|streamRawPredict|invoke[a-z-]*)$")
BEDROCK_STREAM = "invoke-with-response-stream"


class Provider(Model):
    url: str  # Set on entry, with no /v1.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.other_requests: list[str] = []  # "METHOD /path" of all that was not a call to the model.
        self._faults: deque[Fault | None] = deque()
        self._crashes: list[Exception] = []

    def fail(self, *faults: Fault | None) -> None:
        """Apply one fault to each of the next calls. None lets a call through."""
        self._faults.extend(faults)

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
        path = http.path.removeprefix("/v1")
        cloud = CLOUD.search(path)
        if http.method == "POST" and (cloud or path in CALLS):
            body = json.loads(await http.read())
            body |= {"model": cloud["model"]} if cloud else {}
            return await self._call(http, self.request(CALLS.get(path, "messages"), body, http.headers, http.path_qs))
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

    async def _call(self, http: web.Request, request: Request) -> web.StreamResponse:
        api = APIS[request.api]
        fault = self._faults.popleft() if self._faults else None
        if isinstance(fault, Status):
            self.log.append(Exchange(request, fault.code, response=api.error(fault.code, fault.message)))
            return web.json_response(self.log[-1].response, status=fault.code, headers=fault.headers)
        try:
            exchange = self.exchange(request)
        except Exception as crash:
            self._crashes.append(crash)
            return web.json_response(api.error(400, f"The script raised {crash!r}"), status=400)
        headers = {"request-id": f"req_{len(self.log)}", "x-request-id": f"req_{len(self.log)}"}
        try:
            if exchange.status == 200 and (request.body.get("stream") or http.path.endswith(BEDROCK_STREAM)):
                return await _stream(http, exchange, fault, headers)
            await _suffer(http, fault)
            return web.json_response(exchange.response, status=exchange.status, headers=headers)
        except (asyncio.CancelledError, ConnectionError):
            if not isinstance(fault, Reset):
                exchange.abandoned.set()
            raise asyncio.CancelledError from None


async def _stream(
    http: web.Request, exchange: Exchange, fault: Stall | Reset | None, headers: dict[str, str]
) -> web.StreamResponse:
    request = exchange.request
    bedrock = http.path.endswith(BEDROCK_STREAM)
    events = APIS[request.api].events(exchange.response, request.body)
    frames = [_aws_frame(event) if bedrock else _sse_frame(event) for event in events]
    frames += [b"data: [DONE]\n\n"] if request.api == "chat" else []
    response = web.StreamResponse(headers=headers)
    response.content_type = "application/vnd.amazon.eventstream" if bedrock else "text/event-stream"
    await response.prepare(http)
    for sent, frame in enumerate(frames):
        if fault and fault.after == sent:
            await _suffer(http, fault)
        await response.write(frame)
    return response


async def _suffer(http: web.Request, fault: Stall | Reset | None) -> None:
    if isinstance(fault, Stall):
        fault.reached.set()
        while not fault.resume.is_set():
            await asyncio.sleep(0.01)
    elif isinstance(fault, Reset):
        http.transport.close()
        raise ConnectionResetError


def _sse_frame(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _aws_frame(event: Json) -> bytes:
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))
