"""Whatever a server sends, the loop ends and raises nothing."""

import json
from functools import cache

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foveal.connect.relay import Relay
from foveal.connect.reporter import RelaySetup
from foveal.connect.tally import Meter
from foveal.connect.transport import Response
from foveal.context import Context
from foveal.wire.events import Framer
from foveal.wire.formats import DIALECTS
from tests.connect.harness import APIS, KEY, PATHS, body_for
from tests.connect.test_streams import Canned
from tests.support.mutations import fuzzing, garbled, mutated
from tests.support.provider import Call, Provider, Reply, in_turn

ASK = [{"role": "user", "content": "Go."}]
HEADERS = {"x-api-key": KEY, "anthropic-version": "2023-06-01"}


@cache
def rounds(api, stream):
    """A round that calls `recall` and one that calls the client's tool, each as a list of JSON values."""
    replies = [Reply("So.", [Call(name, {"query": "a"})], reasoning="Hm.") for name in ("recall", "read")]
    body = body_for(api, ASK, stream=stream)
    with Provider(in_turn(*replies)) as provider, httpx2.Client(trust_env=False, headers=HEADERS) as client:
        sent = [client.post(provider.url + PATHS[api], json=body).raise_for_status().content for _ in replies]
    if not stream:
        return [[json.loads(content)] for content in sent]
    return [[event.json() for event in Framer().feed(content) if event.json()] for content in sent]


def on_the_wire(values, stream):
    return "".join(f"data: {json.dumps(value)}\n\n" if stream else json.dumps(value) for value in values).encode()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@fuzzing
@given(data=st.data(), damaged=st.integers(0, 1))
def test_a_damaged_reply_raises_nothing(api, stream, data, damaged):
    replies = [on_the_wire(values, stream) for values in rounds(api, stream)]
    replies[damaged] = data.draw(garbled(on_the_wire(data.draw(mutated(rounds(api, stream)[damaged])), stream)))
    upstream = Canned(*([reply] for reply in replies))
    relay = Relay(
        RelaySetup(Context(), listeners=[Meter().add]), DIALECTS[api], body_for(api, ASK, stream=stream), "", {}
    )

    head, *chunks = upstream.relay(relay)
    assert isinstance(head, Response)
    assert all(isinstance(chunk, bytes) for chunk in chunks)
    if not stream and len(upstream.sent) == 1 and b'"recall"' not in replies[0]:
        assert chunks == [replies[0]]
