"""Streams and errors as servers other than the strict provider send them, through the loop with no I/O."""

import itertools
import json
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foveal.connect.loop import run
from foveal.connect.relay import Relay
from foveal.connect.reporter import RelaySetup
from foveal.connect.transport import BlockingTransport, Response, pause_before_retry, run_now
from foveal.context import Context
from foveal.wire.events import Framer, frame
from foveal.wire.formats import DIALECTS
from tests.connect.harness import body_for, file_text

DONE = b"data: [DONE]\n\n"


class Canned:
    """An upstream that gives these replies in turn: a list of events, or a status and a body."""

    def __init__(self, *replies):
        self.replies, self.sent = list(replies), []

    async def send(self, body):
        self.sent.append(body)
        reply = self.replies.pop(0)
        status, parts = (reply[0], [json.dumps(reply[1]).encode()]) if isinstance(reply, tuple) else (200, reply)
        return Response(status, (), (part if isinstance(part, bytes) else frame(part) for part in parts))

    def relay(self, relay):
        """The head that the client gets, and then the body's parts."""

        async def everything():
            return [each async for each in run(relay, BlockingTransport(self.send))]

        return run_now(everything())


def through(api, upstream, items=({"role": "user", "content": "Go."},), **fields):
    """The events that the client gets."""
    relay = Relay(RelaySetup(Context()), DIALECTS[api], body_for(api, list(items), stream=True, **fields), "", {})
    _, *chunks = upstream.relay(relay)
    return [event.json() or event.text for event in Framer().feed(b"".join(chunks))]


def long_history():
    lines = [{"role": "user", "content": "Go."}]
    for n in range(20):
        lines += [{"role": "assistant", "content": file_text(f"f{n}.py")}, {"role": "user", "content": "More."}]
    return lines


def chunk(finish=None, **delta):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


@given(st.lists(st.integers(0, 60)), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_events_are_the_same_wherever_chunks_end(cuts, newline):
    stream = "event: a\ndata: é\ndata: 2\n\n: hi\n\ndata:{}\n\ndata: last".encode().replace(b"\n", newline)
    edges, framer = [0, *sorted(cuts), len(stream)], Framer()
    chunks = [piece for start, end in itertools.pairwise(edges) if (piece := stream[start:end])]
    events = [event for piece in (*chunks, b"") for event in framer.feed(piece)]
    assert [event.text.split() for event in events] == [["é".encode(), b"2"], [], [b"{}"], [b"last"]]
    assert b"".join(event.raw for event in events) == stream + b"\n\n"


def test_chat_calls_without_indexes_in_the_closing_chunk_and_no_sentinel():
    signed = {"extra_content": {"google": {"thought_signature": "s"}}}
    recall = {"id": "a", "type": "function", "function": {"name": "recall", "arguments": '{"query": "x"}'}, **signed}
    read = {"id": "b", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    upstream = Canned(
        [chunk("stop", role="assistant", content="Hm.", tool_calls=[recall])],
        [chunk("tool_calls", role="assistant", tool_calls=[{**recall, "id": "c"}, read])],
    )

    assert through("chat", upstream) == [
        chunk(role="assistant", content="Hm."),
        chunk(tool_calls=[{**read, "index": 0}]),
        chunk("tool_calls"),
        b"[DONE]",
    ]
    assert upstream.sent[1]["messages"][1] == {"role": "assistant", "content": "Hm.", "tool_calls": [recall]}


def test_usage_that_only_foveal_asked_for_is_not_passed_on():
    usage = {"id": "c", "choices": [], "usage": {"prompt_tokens": 99, "completion_tokens": 1}}
    upstream = Canned([chunk(content="Hi."), chunk("stop"), usage, DONE])
    assert through("chat", upstream) == [chunk(content="Hi."), chunk("stop"), b"[DONE]"]
    assert upstream.sent[0]["stream_options"] == {"include_usage": True}


def test_a_server_that_refuses_the_usage_option_is_asked_without():
    upstream = Canned((422, {"detail": "stream_options is not permitted"}), [chunk("stop", content="Hi."), DONE])
    assert through("chat", upstream) == [chunk("stop", content="Hi."), b"[DONE]"]
    assert "stream_options" not in upstream.sent[1]


def test_overflow_inside_a_responses_stream_is_retried_unseen():
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]}
    error = {"code": "context_length_exceeded", "message": "Too much."}
    upstream = Canned(
        [
            {"type": "response.created", "response": {"id": "r1"}},
            {"type": "response.failed", "response": {"error": error}},
        ],
        [
            {"type": "response.created", "response": {"id": "r2"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r2"}},
        ],
    )

    assert through("responses", upstream, long_history()) == [
        {"type": "response.created", "response": {"id": "r1"}},
        {"type": "response.output_item.done", "item": item, "output_index": 0, "sequence_number": 1},
        {"type": "response.completed", "response": {"id": "r1", "output": [item]}, "sequence_number": 2},
    ]
    assert len(str(upstream.sent[1])) < len(str(upstream.sent[0]))


def message(stop, *blocks, **usage):
    start = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 12_000, **usage}}}
    ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}
    return [start, *blocks, ending, {"type": "message_stop"}]


def block(index, content, **stop):
    start = {"type": "content_block_start", "index": index, "content_block": content}
    return start, {"type": "content_block_stop", "index": index, **stop}


def test_a_reply_that_ran_out_of_window_is_tried_again_only_if_nothing_was_shown():
    text = block(0, {"type": "text", "text": "Hi."})
    silent = Canned(message("model_context_window_exceeded"), message("end_turn", *text))
    *_, ending, _ = through("messages", silent, long_history())
    assert (ending["delta"], ending["usage"]["output_tokens"]) == ({"stop_reason": "end_turn"}, 10)

    spoken = message("model_context_window_exceeded", *text)
    assert through("messages", Canned(spoken), long_history()) == spoken


def test_a_withdrawn_block_gives_its_number_to_the_next():
    recall = {"type": "tool_use", "id": "a", "name": "recall", "input": {"query": "x"}}
    text = {"type": "text", "text": "Hi."}
    upstream = Canned(
        message("tool_use", *block(0, text), *block(1, recall)),
        message("end_turn", *block(0, text, incomplete=True), *block(0, {"type": "fallback"}), *block(1, text)),
    )
    events = through("messages", upstream)
    assert [event["index"] for event in events if event["type"] == "content_block_start"] == [0, 1, 1, 2]


def test_a_stream_that_stops_halfway_is_not_passed_off_as_whole():
    recall = block(0, {"type": "tool_use", "id": "a", "name": "recall", "input": {}})
    events = through("messages", Canned(message("tool_use", *recall), message("end_turn")[:1]))
    assert "message_stop" not in [event["type"] for event in events]


@pytest.mark.parametrize("stop", ["pause_turn", "refusal", "server_timeout"])
def test_a_stop_in_a_hidden_round_reaches_the_client_and_ends_the_loop(stop):
    recall = block(0, {"type": "tool_use", "id": "a", "name": "recall", "input": {"query": "x"}})
    upstream = Canned(message("tool_use", *recall), message(stop, *recall))
    events = through("messages", upstream)
    assert (events[-2]["delta"], len(upstream.sent), "recall" in str(events)) == ({"stop_reason": stop}, 2, False)


@pytest.mark.parametrize(("asked", "sent"), [(None, "box"), ({"skills": []}, {"skills": [], "id": "box"})])
def test_a_hidden_round_runs_in_the_container_of_the_round_before(asked, sent):
    first = message("tool_use", *block(0, {"type": "tool_use", "id": "a", "name": "recall", "input": {"query": "x"}}))
    first[-2]["delta"]["container"] = {"id": "box"}
    through("messages", upstream := Canned(first, message("end_turn")), container=asked)
    assert upstream.sent[1]["container"] == sent


@pytest.mark.parametrize(
    ("status", "headers", "least", "most"),
    [
        (429, {"retry-after-ms": "250", "retry-after": "9"}, 0.25, 0.25),
        (409, {"retry-after": "1.5"}, 1.5, 1.5),
        (520, {"retry-after": "nan"}, 0.75, 1),
        (400, {"x-should-retry": "true", "retry-after": "soon"}, 0.75, 1),
        (503, {"retry-after": "DATE"}, 90, 100),
    ],
)
def test_the_pause_is_the_one_that_the_provider_asks_for(status, headers, least, most):
    date = formatdate(time.time() + 100, usegmt=True)
    assert least <= pause_before_retry(status, {k: v.replace("DATE", date) for k, v in headers.items()}, 1) <= most


@pytest.mark.parametrize(("status", "advice"), [(400, ""), (429, "false"), (200, "true")])
def test_what_another_try_would_not_help_is_not_retried(status, advice):
    assert pause_before_retry(status, {"x-should-retry": advice}, 0) is None


def test_a_damaged_sequel_is_left_out():
    context, body = Context(), {"previous_response_id": "one", "input": "Go."}
    context.store.keep("", {"rone": b"\xff{"}, 0)
    assert context.prepare(body) == body
