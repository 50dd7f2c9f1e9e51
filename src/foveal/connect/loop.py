"""The one hidden tool loop. It does no I/O: it yields steps, and a driver takes them.

Send the curated request; if the model called only Foveal's tools, answer them and send again; if the provider made
a complaint that Foveal can mend, mend it and send again; otherwise finish the client's reply. `Relay` makes those
decisions, `Reply` writes what the client sees, and this module only moves between them.
"""

from functools import partial

from foveal.connect.drivers import Head, Read, Send, Steps, Wait, Work
from foveal.connect.headers import RECOVERED
from foveal.connect.relay import Relay
from foveal.connect.retries import pause_before_retry
from foveal.connect.screen import Screen
from foveal.context.faults import surviving
from foveal.wire.fields import encode, object_in
from foveal.wire.sse import Event

RETRIES = 2
LONGEST_WAIT = 20.0


def run(relay: Relay) -> Steps[None]:
    streaming = False
    try:
        while True:
            head = yield from _send(relay, hidden=streaming or bool(relay.rounds.responses))
            if head.status == 200 and relay.is_streamed and "json" not in head.header("content-type"):
                if not streaming:
                    streaming = True
                    yield _disclosing(head, relay)
                over = yield from _streamed_round(relay)
            else:
                over = yield from _whole_round(relay, head, streaming)
            if over:
                return
    finally:
        relay.report()


def _send(relay: Relay, hidden: bool) -> Steps[Head]:
    """The client retries its own request. It does not know of a hidden one, so that is retried here."""
    while isinstance(body := (yield Work(relay.prepare)), Wait):
        yield body
    head: Head = yield Send(body)
    for attempt in range(RETRIES if hidden else 0):
        wait = pause_before_retry(head.status, dict(head.headers), attempt)
        if wait is None or wait > LONGEST_WAIT:
            break
        head = yield Send(body, wait)
    return head


def _whole_round(relay: Relay, head: Head, streaming: bool) -> Steps[bool]:
    chunks = []
    while chunk := (yield Read()):
        chunks.append(chunk)
    response = object_in(content := b"".join(chunks))
    if head.status != 200 or streaming or not response or response.get("error"):
        complaint = str(response) if response else content.decode(errors="replace")
        if (yield Work(partial(relay.recover, head.status, complaint))):
            return False
    else:
        if (yield Work(partial(relay.take, response))):
            return False
        content = encode(relay.rounds.joined) if relay.rounds.joined else content
    if streaming:  # The status has gone out, so the error has to be an event.
        error = response.get("error")
        message = f"The provider answered {head.status}: {content[:500].decode(errors='replace')}"
        yield relay.reply.fail(error if isinstance(error, dict) else {"type": "api_error", "message": message})
    else:
        yield _disclosing(head, relay)
        yield content
    return True


def _streamed_round(relay: Relay) -> Steps[bool]:
    reply, framer, screen, chunk = relay.reply, relay.reply.framer(), relay.rounds.screen(), b"?"
    while chunk and not (reply.ended or (screen and screen.scout.ended)):
        chunk = yield Read()
        events = [event for event in framer.feed(chunk) if _passes(screen, event)]
        # A client gives up on a stream that has long been silent, and a large file takes minutes to write.
        if shown := b"".join([_feed(relay, event) for event in events]) or reply.heartbeat * bool(
            screen and screen.is_silent()
        ):
            yield shown
    if screen and screen.waiting:
        if screen.scout.error is None and screen.scout.complete():
            yield Work(partial(relay.rounds.hold_back, screen.scout.response))
        if shown := b"".join([_feed(relay, event) for event in screen.waiting]):
            yield shown
    if reply.error is not None:
        if (yield Work(partial(relay.recover, 200, str(reply.error)))):
            return False
    elif reply.complete() and (yield Work(partial(relay.take, reply.response))):
        return False
    if ending := relay.rounds.ending or reply.held:
        yield ending
    relay.delivered = True
    while chunk:  # A connection is only used again if its response was read to the end.
        if chunk := (yield Read()):
            yield chunk
    return True


def _passes(screen: Screen | None, event: Event) -> bool:
    with surviving("read an event"):
        return screen is None or screen.passes(event)
    return True


def _feed(relay: Relay, event: Event) -> bytes:
    with surviving("read an event"):
        return relay.reply.feed(event)
    return event.raw


def _disclosing(head: Head, relay: Relay) -> Head:
    return Head(head.status, (*head.headers, (RECOVERED, ", ".join(relay.recoveries)))) if relay.recoveries else head
