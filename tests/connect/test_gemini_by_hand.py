"""Gemini calls in the forms of Google's REST examples, which its SDKs do not use."""

import json
import logging

import httpx2
import pytest

from foveal.connect.proxy.scopes import scope_of
from foveal.connect.reporter import RelaySetup
from foveal.context import Context
from foveal.render import live as page
from foveal.traces.tracer import Tracer
from tests.connect.harness import KEY, MODELS, proxy_to
from tests.support.conversations import talk_in
from tests.support.provider import Call, Provider, Reply, Reset, Status, in_turn

ROUTE = f"/v1beta/models/{MODELS['gemini']}"
WHOLE, EVENTS = f"{ROUTE}:generateContent?", f"{ROUTE}:streamGenerateContent?alt=sse&"


@pytest.fixture
def http():
    with httpx2.Client(trust_env=False) as client:
        yield client


def long_body(last_words="Go on."):
    talk = talk_in("gemini", tools=("read",)).work(20).reply("So far, so good.").say(last_words)
    return {name: value for name, value in talk.body.items() if name != "model"}


@pytest.mark.parametrize("path", [WHOLE, EVENTS])
def test_a_call_with_its_key_in_the_url_is_curated(http, path):
    calls, script = [], in_turn(Reply(calls=[Call("recall", {"query": "value"})]), "Done.")
    with (
        Provider(script) as provider,
        proxy_to(provider.url, RelaySetup(Context(8_000), listeners=[calls.append])) as proxy,
    ):
        reply = http.post(f"{proxy.url}{path}key={KEY}", json=long_body())
    assert ("Done." in reply.text, "recall" in reply.text) == (True, False)
    assert provider.rejections == []  # It refuses a round without a key.
    assert [each.usage.input <= 8_000 for each in provider.log] == [True, True]
    assert calls[0].account.cut


def test_a_key_in_the_url_has_the_scope_that_it_has_in_a_header(http):
    calls, own, gateway = [], {"x-goog-api-key": KEY}, {"x-goog-api-key": "gateway"}
    callers = [("", own), (KEY, {}), (KEY, own), ("another", {}), (KEY, gateway), ("another", gateway)]
    with Provider() as provider, proxy_to(provider.url, RelaySetup(Context(), listeners=[calls.append])) as proxy:
        for key, headers in callers:
            http.post(f"{proxy.url}{WHOLE}key={key}", json=long_body(), headers=headers)
        erased = http.delete(f"{proxy.url}/foveal/scope?key={KEY}").json()["erased"]
    scopes = [call.scope for call in calls]
    assert {*scopes[:3], erased} == {scope_of(own, {})}
    assert len(set(scopes)) == 4


@pytest.mark.parametrize("path", [WHOLE, EVENTS])
def test_a_key_in_the_url_is_shown_nowhere(http, path, tmp_path, caplog):
    caplog.set_level(logging.WARNING, logger="httpx2")  # The test's own client logs its URLs.
    caplog.set_level(logging.DEBUG)
    with Tracer(tmp_path, content=True) as tracer, Provider() as provider:
        provider.fail(None, Status(500), Reset())
        setup = RelaySetup(Context(8_000), listeners=[tracer.call])
        with proxy_to(provider.url, setup, renderer=page) as proxy:
            shown = [http.post(f"{proxy.url}{path}key={KEY}", json=long_body()).text for _ in range(3)]
            shown += [http.get(proxy.link.replace("?", f"{route}?")).text for route in ("", "/state", "/status")]
            shown.append(http.get(f"{proxy.url}/metrics").text)
            http.post(f"{proxy.url}{path}key={KEY}", json=long_body(f"I typed {KEY} by mistake."))
    (traces,) = (file.read_text() for file in tmp_path.iterdir())
    assert "I typed [redacted] by mistake." in traces
    assert "The upstream call failed" in caplog.text
    assert json.loads(shown[4])["shown"]
    assert [text for text in (*shown, traces, caplog.text) if KEY in text] == []


def test_a_stream_that_is_not_events_passes_through_with_the_reason(http, caplog):
    path = f"{ROUTE}:streamGenerateContent?key={KEY}"
    with Provider(lambda _: Reply("Done.")) as provider, proxy_to(provider.url, RelaySetup(Context(8_000))) as proxy:
        chunks = http.post(proxy.url + path, json=long_body()).json()
        ((reason, count),) = proxy.totals().uncurated.items()
    assert "".join(part["text"] for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"]) == "Done."
    assert provider.log[0].request.body["contents"] == long_body()["contents"]
    (said,) = (record.getMessage() for record in caplog.records if record.name == "foveal.uncurated")
    assert ("alt=sse" in reason, count, reason in said, KEY in said) == (True, 1, True, False)
