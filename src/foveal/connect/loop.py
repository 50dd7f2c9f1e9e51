"""The one hidden tool loop, for every client and format.

Send the curated request; if the model called only Foveal's tools, answer them and send again; if the provider made
a complaint that Foveal can mend, mend it and send again; otherwise finish the client's reply. `Relay` makes those
decisions, `Reply` writes what the client sees, and a `Transport` does the I/O. This module only moves between them.
"""

from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing
from functools import partial

from foveal.connect.headers import RECOVERED
from foveal.connect.relay import Relay
from foveal.connect.reporter import surviving
from foveal.connect.rounds import Rounds
from foveal.connect.transport import Response, Transport, Wait, pause_before_retry
from foveal.wire.events import Event
from foveal.wire.fields import encode, object_in

RETRIES = 2
LONGEST_WAIT = 20.0
_SILENCE = 50  # Events that may wait between two heartbeats.


async def run(relay: Relay, transport: Transport) -> AsyncGenerator[Response | bytes, None]:
    """Yields the response whose status and headers the client gets, then its body in parts, which may be empty.

    Closing this ends the call upstream.
    """
    is_streaming = False
    try:
        while True:
            is_hidden = is_streaming or bool(relay.rounds.responses)
            async with aclosing(await _send(relay, transport, RETRIES if is_hidden else 0)) as response:
                is_json = "json" in dict(response.headers).get("content-type", "")
                if response.status != 200 or is_json or not relay.is_streamed:
                    if (content := await _whole_round(relay, transport, response, is_streaming)) is None:
                        continue
                    if not is_streaming:
                        yield _disclosing(response, relay)
                    yield content
                    return
                if not is_streaming:
                    is_streaming = True
                    yield _disclosing(response, relay)
                stream = _StreamedRound(relay.rounds)
                while not stream.has_ended:
                    yield stream.feed(await response.next_chunk())
                yield await stream.release(transport)
                if await _goes_on(relay, transport):
                    continue
                yield relay.rounds.ending or relay.reply.held
                relay.delivered = True
                while chunk := await response.next_chunk():  # Only then is the connection used again.
                    yield chunk
                return
    finally:
        relay.report()


async def _send(relay: Relay, transport: Transport, retries: int) -> Response:
    """The client retries its own request. It does not know of a hidden one, so that is retried here."""
    while isinstance(body := await transport.in_thread(partial(relay.prepare, transport)), Wait):
        await transport.wait(body)
    for attempt in range(retries):
        response = await transport.send(body)
        pause = pause_before_retry(response.status, dict(response.headers), attempt)
        if pause is None or pause > LONGEST_WAIT:
            return response
        await response.aclose()
        await transport.wait(Wait(Future(), pause))
    return await transport.send(body)


async def _whole_round(relay: Relay, transport: Transport, response: Response, is_streaming: bool) -> bytes | None:
    """What the client gets, or None if another round is needed."""
    status, answer = response.status, object_in(content := await response.read())
    if status == 200 and answer and not (is_streaming or answer.get("error")):
        if await transport.in_thread(partial(relay.take, answer)):
            return None
        return encode(relay.rounds.joined) if relay.rounds.joined else content
    complaint = str(answer) if answer else content.decode(errors="replace")
    if await transport.in_thread(partial(relay.recover, status, complaint)):
        return None
    if not is_streaming:
        return content
    # The status has gone out, so the error has to be an event.
    error, message = answer.get("error"), f"The provider answered {status}: {content[:500].decode(errors='replace')}"
    return relay.reply.fail(error if isinstance(error, dict) else {"type": "api_error", "message": message})


async def _goes_on(relay: Relay, transport: Transport) -> bool:
    """Whether a streamed round must be followed by another."""
    reply = relay.reply
    if reply.error is not None:
        return await transport.in_thread(partial(relay.recover, 200, str(reply.error)))
    return reply.complete() and await transport.in_thread(partial(relay.take, reply.response))


def _disclosing(response: Response, relay: Relay) -> Response:
    if relay.recoveries:
        response.headers.append((RECOVERED, ", ".join(relay.recoveries)))
    return response


class _StreamedRound:
    """Turns the provider's bytes into the client's.

    A call to a watched tool may have to be held back. So from the first event that names one, the rest of the round
    waits here, while a second reader puts the whole round together.
    """

    def __init__(self, rounds: Rounds) -> None:
        self._rounds, self._reply, self._framer = rounds, rounds.reply, rounds.reply.framer()
        self._names = [f'"{tool}"'.encode() for tool in rounds.watched]
        self._ahead = rounds.session.dialect.reply()
        self._waiting: list[Event] = []
        self.has_ended = False

    def feed(self, chunk: bytes) -> bytes:
        silences = len(self._waiting) // _SILENCE
        shown = b"".join([self._shown(event) for event in self._framer.feed(chunk) if not self._waits(event)])
        self.has_ended = not chunk or self._reply.ended or self._ahead.ended
        # A client gives up on a stream that has long been silent, and a large file takes minutes to write.
        return shown or (self._reply.heartbeat if len(self._waiting) // _SILENCE > silences else b"")

    async def release(self, transport: Transport) -> bytes:
        """The events that have waited, less any call that is held back."""
        if self._waiting and self._ahead.error is None and self._ahead.complete():
            await transport.in_thread(partial(self._rounds.hold_back, self._ahead.response))
        return b"".join(map(self._shown, self._waiting))

    def _waits(self, event: Event) -> bool:
        if self._names:
            with surviving("read an event"):
                self._ahead.feed(event)
                # A stream's opening may repeat the request, with its list of tools.
                if self._waiting or (self._ahead.spoke and any(name in event.raw for name in self._names)):
                    self._waiting.append(event)
                    return True
        return False

    def _shown(self, event: Event) -> bytes:
        with surviving("read an event"):
            return self._reply.feed(event)
        return event.raw
