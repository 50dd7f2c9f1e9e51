import base64
import gzip
import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate

import anthropic
import httpx2
import openai
import pytest
from aiohttp.test_utils import make_mocked_request
from prometheus_client.parser import text_string_to_metric_families

from foveal.connect.proxy import guard
from foveal.connect.proxy.guard import RefusalError
from foveal.connect.proxy.scopes import Shared, scope_of
from foveal.connect.proxy.server import THREADS, ProxyOptions
from foveal.connect.proxy.upstream import Upstreams
from foveal.connect.reporter import RelaySetup
from foveal.context import Context
from foveal.context.session import Session
from foveal.errors import InputError, StoreError
from foveal.render.live import summary
from foveal.sources.memory import Memory
from foveal.traces.records import scope_digest
from foveal.traces.tracer import Tracer
from tests.connect.harness import APIS, KEY, PATHS, Agent, body_for, client_for, proxy_to
from tests.support.provider import Call, Provider, Reply, Reset, Stall, Status, in_turn

try:
    from compression import zstd
except ImportError:
    from backports import zstd

ASK = [{"role": "user", "content": "Go."}]
CHAT = body_for("chat", ASK)
TOKEN = "a-made-up-proxy-token"
each_api = pytest.mark.parametrize("api", APIS)
each_mode = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def proxy(provider):
    with proxy_to(provider.url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False, timeout=10) as client:
        yield client


@pytest.fixture
def canned():
    """An upstream that answers with given bytes, and keeps what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.seen.append(
                (self.command, self.path, self.headers, self.rfile.read(int(self.headers["content-length"] or 0)))
            )
            self.wfile.write(server.reply)

        do_GET = do_POST = do_PUT = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_other_routes_pass_through_whole(canned, http):
    packed = gzip.compress(b"the answer")
    canned.reply = (
        b"HTTP/1.0 418 Teapot\r\nContent-Encoding: gzip\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n\r\n" + packed
    )
    with proxy_to(canned.url) as proxy:
        headers = {"anthropic-beta": "x,y", "Foveal-Scope": "ann"}
        reply = http.put(f"{proxy.url}/v1/files/a%2Fb?after=%20x", content=b"\x00\xff", headers=headers)
        httpx2.get(f"{proxy.url}/v1/models", trust_env=False)
    http.cookies.clear()

    assert (reply.status_code, reply.content, reply.headers.get_list("set-cookie")) == (
        418,
        b"the answer",
        ["a=1", "b=2"],
    )
    (method, path, headers, content), later = canned.seen
    assert (method, path, content) == ("PUT", "/v1/files/a%2Fb?after=%20x", b"\x00\xff")
    assert (headers["anthropic-beta"], headers["foveal-scope"], later[2]["cookie"]) == ("x,y", None, None)


@pytest.mark.parametrize(("count", "uncurated"), [(b"completion_tokens", 1), (b"prompt_tokens", 0)])
def test_a_reply_gives_away_a_call_to_a_model_on_a_route_of_any_name(canned, http, count, uncurated):
    canned.reply = b'HTTP/1.0 200 OK\r\n\r\n{"usage": {"%b": 3}}' % count
    with proxy_to(canned.url) as proxy:
        http.post(f"{proxy.url}/llm", json=CHAT)
    assert proxy.totals().uncurated.total() == uncurated


def test_a_stream_with_nothing_to_hide_is_forwarded_byte_for_byte(canned, http):
    events = [
        b'event: message_start\r\ndata: {"type": "message_start", "message": {"content": [], "usage": {}}}\r\n\r\n',
        b': a comment\n\nevent: ping\ndata: {"type": "ping"}\n\nid: 7\nevent: novel\ndata: {"type":"novel"}\n\n',
        b'data: {"type": "content_block_delta", "index": 5}\n\ndata: not json\n\n',
        b'data: {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}\n\ndata: {"type": "message_stop"}\n\n',
    ]
    canned.reply = b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\nX-Limit: 5\r\n\r\n" + b"".join(events)
    with proxy_to(canned.url) as proxy:
        reply = http.post(f"{proxy.url}/v1/messages?beta=true", json=body_for("messages", ASK, stream=True, novel=1))

    assert (reply.content, reply.headers["x-limit"]) == (b"".join(events), "5")
    assert (canned.seen[0][1], json.loads(canned.seen[0][3])["novel"]) == ("/v1/messages?beta=true", 1)


@pytest.mark.parametrize("head", [b"503 Busy", b"307 Moved\r\nLocation: /elsewhere", b"200 OK"])
def test_a_reply_that_foveal_cannot_read_reaches_the_client_as_it_came(canned, http, head):
    canned.reply = b"HTTP/1.0 %b\r\n\r\n<html>\xff</html>" % head
    with proxy_to(canned.url) as proxy:
        reply = http.post(proxy.url + PATHS["chat"], json=CHAT)
    assert (reply.status_code, reply.content, len(canned.seen)) == (int(head[:3]), b"<html>\xff</html>", 1)


@pytest.mark.parametrize("how", ["observe", "bypass"])
def test_observing_or_bypassing_sends_the_very_bytes(canned, http, how):
    canned.reply, content = b"HTTP/1.0 200 OK\r\n\r\n{}", json.dumps(CHAT, indent=3).encode()
    with proxy_to(canned.url, RelaySetup(Context(), observe=how == "observe")) as proxy:
        http.post(proxy.url + PATHS["chat"], content=content, headers={"Foveal-Bypass": str(how == "bypass")})
    assert canned.seen[0][3] == content


@pytest.mark.parametrize(
    ("base", "path", "headers", "url"),
    [
        ("", "/v1/messages?beta=true", {}, "https://api.anthropic.com/v1/messages?beta=true"),
        ("", "/v1/models", {"x-api-key": KEY}, "https://api.anthropic.com/v1/models"),
        ("", "/v1/models", {"authorization": "Bearer sk-ant-oat01-x"}, "https://api.anthropic.com/v1/models"),
        ("", "/v1/chat/completions", {"x-api-key": KEY}, "https://api.openai.com/v1/chat/completions"),
        ("", "/v1/responses/compact", {"anthropic-version": "1"}, "https://api.openai.com/v1/responses/compact"),
        ("", "/v1/models", {"x-api-key": KEY, "authorization": "Bearer x"}, "https://api.openai.com/v1/models"),
        ("", "/v1/messages", {"chatgpt-account-id": "a"}, "https://api.anthropic.com/v1/messages"),
        ("", "/messages", {}, "https://api.anthropic.com/v1/messages"),
        ("http://up/v1", "/messages", {}, "http://up/v1/messages"),
        ("", "/v1/threads/t1/messages", {}, "https://api.openai.com/v1/threads/t1/messages"),
        ("", "/v1/responses", {}, "https://api.openai.com/v1/responses"),
        ("", "/v1/responses", {"chatgpt-account-id": "a"}, "https://chatgpt.com/backend-api/codex/responses"),
        ("http://up", "/v1/responses", {"x-forwarded-host": "other", "host": "other"}, "http://up/v1/responses"),
        ("http://up/v1/", "/v1/messages", {}, "http://up/v1/messages"),
        ("http://up/claude", "/v1/messages", {}, "http://up/claude/v1/messages"),
        ("http://up/v1beta/openai", "/v1/chat/completions", {}, "http://up/v1beta/openai/chat/completions"),
        ("http://up", "http://other/v1/models", {}, "http://up/v1/models"),
    ],
)
def test_where_a_request_goes(base, path, headers, url):
    upstreams = Upstreams(base, base, base) if base else Upstreams()
    assert str(upstreams.url_for(make_mocked_request("POST", path, headers))) == url


def test_an_anthropic_key_is_not_sent_to_openai():
    request = make_mocked_request("POST", "/v1/chat/completions", {"authorization": "Bearer sk-ant-made-up"})
    with pytest.raises(RefusalError, match="Set --upstream"):
        Upstreams().url_for(request)
    assert Upstreams(openai="http://up").url_for(request).host == "up"


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://up", "http://", "http://me:pw@up", "http://up?key=1", "http://["]
)
def test_a_bad_upstream_is_refused(url):
    with pytest.raises(InputError, match="http or https URL"):
        Upstreams(openai=url)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "foreign.example"}, 403),
        ({"Host": "127.0.0.1.foreign.example"}, 403),
        ({"Origin": "https://foreign.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Upgrade": "websocket", "Connection": "Upgrade"}, 426),
    ],
)
def test_who_is_let_in(provider, proxy, http, headers, status):
    assert http.get(f"{proxy.url}/v1/models", headers=headers).status_code == status
    assert len(provider.other_requests) == (status == 200)


def test_a_wider_address_needs_a_token():
    for token in ("", "short"):
        with pytest.raises(InputError, match="FOVEAL_TOKEN"):
            ProxyOptions(host="0.0.0.0", token=token)


def test_a_token_guards_all_but_the_health_checks(provider, http):
    with proxy_to(provider.url, token=TOKEN) as proxy:
        statuses = [
            http.post(proxy.url + PATHS["chat"], json=CHAT, headers={"Host": "proxy.example", **headers}).status_code
            for headers in ({}, {"Foveal-Token": "wrong"}, {"Foveal-Token": TOKEN})
        ]
        statuses += [http.get(proxy.url + path).status_code for path in ("/metrics", "/healthz", "/readyz")]
    assert statuses == [401, 401, 200, 401, 200, 200]
    assert TOKEN not in str(provider.log[0].request.headers)


@pytest.mark.parametrize(("name", "pack"), [("identity", bytes), ("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_the_size_limit_counts_the_body_unpacked(provider, proxy, http, monkeypatch, name, pack):
    monkeypatch.setattr(guard, "BODY_LIMIT", 2**20)
    small, large = (pack(json.dumps(CHAT).encode() + b" " * padding) for padding in (0, 2**20))
    replies = [
        http.post(proxy.url + PATHS["chat"], content=c, headers={"Content-Encoding": name}) for c in (small, large)
    ]
    assert [reply.status_code for reply in replies] == [200, 413]
    assert "limit of 1 MiB" in replies[1].json()["error"]["message"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[]", "a JSON object"),
        (b'{"a":%b%b}' % (b"[" * 201, b"]" * 201), "200 levels"),
        (b"[" * 500_000, "200 levels"),
    ],
    ids=["cut off", "binary", "list", "deep", "very deep"],
)
def test_a_bad_body_is_refused_clearly(provider, proxy, http, content, message):
    reply = http.post(proxy.url + PATHS["chat"], content=content)
    assert (reply.status_code, provider.log) == (400, [])
    assert message in reply.json()["error"]["message"]


def test_a_scope_that_is_not_text_is_refused(provider, proxy, http):
    reply = http.post(proxy.url + PATHS["chat"], json=CHAT, headers={"Foveal-Scope": b"\xff"})
    assert (reply.status_code, provider.log) == (400, [])


def test_a_lone_surrogate_or_a_byte_order_mark_is_no_obstacle(provider, proxy, http):
    content = json.dumps(body_for("chat", [{"role": "user", "content": "half \ud83d"}])).encode("utf-8-sig")
    assert http.post(proxy.url + PATHS["chat"], content=content).status_code == 200
    assert provider.log[0].request.items[0]["content"].startswith("half ")


def jwt(**claims):
    return f"Bearer e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.signed"


def test_scopes():
    def scope(token, device="", **headers):
        body = {"metadata": {"user_id": json.dumps({"device_id": device, "session_id": token})}} if device else {}
        return scope_of({"authorization": token, **{k.replace("_", "-"): v for k, v in headers.items()}}, body)

    old, new = "Bearer sk-ant-oat01-old", "Bearer sk-ant-oat01-new"
    assert scope(old, "d1") == scope(new, "d1")
    assert scope(old, x_claude_code_session_id="s") == scope(new, x_claude_code_session_id="s")
    assert scope(jwt(iss="i", sub="ann", exp=1)) == scope(jwt(iss="i", sub="ann", exp=2))
    distinct = [
        *(scope(token) for token in (old, new, "Bearer a.b.c", jwt(iss="i", sub="ann"), jwt(iss="i", sub="bob"))),
        *(scope(old, device) for device in ("d1", "d2")),
        *(scope(key, "d1", x_claude_code_session_id="s") for key in ("Bearer key-1", "Bearer key-2")),
        *(scope(key, foveal_scope=name) for key in ("Bearer key-1", "Bearer key-2") for name in ("ann", "bob")),
    ]
    assert len(set(distinct)) == len(distinct)
    assert "key-1" not in str(distinct)


def test_a_refreshed_token_keeps_its_conversation_and_another_key_does_not_see_it():
    script = in_turn(Reply(calls=[Call("recall", {"query": "x"})]), "Done.")
    with Provider(script) as provider, proxy_to(provider.url) as proxy:

        def agent(token, history):
            session = {"x-claude-code-session-id": "one"}
            client = client_for("messages", proxy.url, api_key=None, auth_token=token, default_headers=session)
            return Agent(client, "messages", history=history)

        agent("sk-ant-oat01-old", history := []).ask("Go.")
        agent("sk-ant-oat01-new", list(history)).ask("Again.")
        agent("another-key", list(history)).ask("Again.")
    assert [len(each.request.results) for each in provider.log] == [0, 1, 1, 0]


def test_a_note_about_a_user_needs_a_named_scope(tmp_path):
    save = Call("save_memory", {"key": "diet", "text": "Eats no fish", "about": "user"})
    with (
        Memory(tmp_path / "notes.db") as memory,
        Provider(in_turn(Reply(calls=[save]), "No.", *[Reply(calls=[save]), "So."] * 2)) as provider,
    ):
        with proxy_to(provider.url, RelaySetup(Context(sources=[Shared(memory)]))) as proxy:
            for headers in ({}, {"Foveal-Scope": ""}, {"Foveal-Scope": "ann"}):
                Agent(client_for("chat", proxy.url), "chat").ask("I eat no fish.", extra_headers=headers)
        assert [scope.partition("/")[2] for scope in memory.scopes()] == ["ann"]
    assert all("Nothing was saved" in provider.log[at].request.results[0] for at in (1, 3))


def test_a_caller_erases_its_own_scope_everywhere_and_no_other(tmp_path, http):
    save = Reply(calls=[Call("save_memory", {"key": "diet", "text": "Eats no fish", "about": "user"})])
    callers = [(KEY, "ann"), (KEY, "bob"), ("another-key", "ann")]
    ann, *others = [{"authorization": f"Bearer {key}", "foveal-scope": name} for key, name in callers]
    with (
        Memory(tmp_path / "notes.db") as memory,
        Context(store=tmp_path / "state.db", sources=[Shared(memory)]) as context,
        Tracer(tmp_path / "traces") as tracer,
        Provider(lambda request: "Saved." if request.results else save) as provider,
        proxy_to(provider.url, RelaySetup(context, listeners=[tracer.call]), [tracer.forget]) as proxy,
    ):
        for headers in (ann, *others):
            http.post(proxy.url + PATHS["chat"], json=CHAT, headers=headers)
        assert http.get(f"{proxy.url}/foveal/scope", headers=others[0]).status_code == 405
        assert http.delete(f"{proxy.url}/foveal/scope", headers=ann).json() == {"erased": scope_of(ann, {})}

        kept = {scope_of(headers, {}) for headers in others}
        assert set(memory.scopes()) == kept
        assert {path.name.split(".")[1] for path in (tmp_path / "traces").iterdir()} == set(map(scope_digest, kept))
        with closing(sqlite3.connect(tmp_path / "state.db")) as decisions:
            assert {scope for (scope,) in decisions.execute("SELECT scope FROM decisions")} == kept


def test_erasing_takes_no_unverified_token_and_owns_up_to_a_failure(provider, http):
    def broken(_):
        raise StoreError("The disk is full.")

    erased = []
    with proxy_to(provider.url, erasers=[erased.append, broken]) as proxy:
        tokens = (jwt(iss="issuer", sub="ann"), "sk-ant-oat01-made-up", KEY)
        replies = [http.delete(f"{proxy.url}/foveal/scope", headers={"authorization": f"Bearer {t}"}) for t in tokens]
    assert ([reply.status_code for reply in replies], len(erased), provider.log) == ([403, 403, 503], 1, [])


@each_api
def test_text_arrives_while_the_upstream_is_still_writing(api, http):
    with Provider(lambda _: "Words. " * 50) as provider, proxy_to(provider.url) as proxy:
        provider.fail(Stall(after=6))
        with http.stream("POST", proxy.url + PATHS[api], json=body_for(api, ASK, stream=True)) as reply:
            assert any("Word" in line for line in reply.iter_lines())
        assert provider.log[0].abandoned.wait(5), "the disconnect cancels the upstream call"


def test_a_client_that_gives_up_before_the_reply_cancels_the_call(provider, proxy, http):
    provider.fail(Stall())
    with pytest.raises(httpx2.ReadTimeout):
        http.post(proxy.url + PATHS["chat"], json=CHAT, timeout=1)
    assert provider.log[0].abandoned.wait(5)


@each_api
@each_mode
@pytest.mark.parametrize(("fault", "message"), [(Stall, "silent for 0.2 seconds"), (Reset, "upstream failed")])
def test_an_upstream_that_stalls_or_resets_gives_a_clear_error(provider, api, stream, fault, message):
    with proxy_to(provider.url, timeout=0.2) as proxy:
        agent = Agent(client_for(api, proxy.url), api, stream)
        provider.fail(fault(after=2))
        with pytest.raises((anthropic.APIError, openai.APIError), match=message):
            agent.ask("Go.")
        assert agent.step().text == "Done."


@each_api
@each_mode
def test_a_rate_limit_passes_through_with_its_headers(provider, proxy, api, stream):
    provider.fail(Status(429, "Slow down.", {"retry-after": "7"}))
    with pytest.raises((anthropic.RateLimitError, openai.RateLimitError), match="Slow down") as error:
        Agent(client_for(api, proxy.url), api, stream).ask("Go.")
    assert (error.value.response.headers["retry-after"], len(provider.log)) == ("7", 1)


def test_an_upstream_that_never_answers_gives_502(canned, http):
    canned.reply = b""
    with proxy_to(canned.url) as proxy:
        replies = [http.post(proxy.url + PATHS["chat"], json=CHAT), http.get(f"{proxy.url}/v1/models?key=secret")]
    assert [reply.status_code for reply in replies] == [502, 502]
    assert "secret" not in replies[1].text


def test_a_request_that_cannot_fit_is_refused_in_words_that_clients_act_on(provider, http):
    body = body_for("messages", ASK, system="Be kind. " * 99)
    with proxy_to(provider.url, RelaySetup(Context(50, strict=True))) as proxy:
        error = http.post(proxy.url + PATHS["messages"], json=body).json()["error"]
    assert "prompt is too long" in error["message"]
    assert (error["code"], provider.log) == ("context_length_exceeded", [])


def test_a_client_that_stops_reading_holds_up_nobody_and_is_dropped(canned, http):
    event = b'data: {"choices": [{"delta": {"role": "assistant"}}], "padding": "%b"}\n\n' % (b"x" * 2**16)
    canned.reply = b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + event * 1_000
    canned.handle_error = lambda *_: cut_off.set()
    cut_off = threading.Event()
    with (
        proxy_to(canned.url, timeout=0.5) as proxy,
        http.stream("POST", proxy.url + PATHS["chat"], json={**CHAT, "stream": True}) as reply,
    ):
        assert http.get(f"{proxy.url}/healthz").text == "ok\n"
        assert cut_off.wait(10), "the upstream was held back, not buffered, and then let go"
        with pytest.raises(httpx2.TransportError):
            reply.read()


def test_a_burst_waits_unparsed_and_behind_replies_that_are_ready(provider, http, monkeypatch):
    context, events, burst = Context(), [], 6 * THREADS

    def note(owner, name, pause=0.0):
        def noted(*arguments, **options):
            time.sleep(pause)
            events.append(name)
            return real(*arguments, **options)

        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, noted)

    note(guard, "parse_body")
    note(Session, "curate", pause=0.2)
    note(Session, "record")
    with proxy_to(provider.url, RelaySetup(context)) as proxy, ThreadPoolExecutor(burst) as pool:
        replies = list(pool.map(lambda _: http.post(proxy.url + PATHS["chat"], json=CHAT), range(burst)))
    assert {reply.status_code for reply in replies} == {200}
    assert max(accumulate((event == "parse_body") - (event == "curate") for event in events)) <= THREADS
    assert events[: events.index("record")].count("curate") < burst - THREADS


def test_refused_and_open_calls_take_no_place_from_others(provider, proxy, http):
    url, stalls = proxy.url + PATHS["chat"], [Stall() for _ in range(THREADS)]
    provider.fail(*stalls)
    with ThreadPoolExecutor(THREADS) as pool:
        for stall in stalls:
            assert http.post(url, content=b"[]").status_code == 400
            pool.submit(http.post, url, json=CHAT)
            assert stall.reached.wait(10)
        status = http.post(url, json=CHAT).status_code
        for stall in stalls:
            stall.resume.set()
    assert status == 200


def test_shutdown_refuses_new_calls_and_lets_those_in_flight_finish(provider, http):
    provider.fail(stall := Stall(after=1))
    with ExitStack() as running:
        proxy = running.enter_context(proxy_to(provider.url))
        with http.stream("POST", proxy.url + PATHS["chat"], json={**CHAT, "stream": True}) as reply:
            (stopping := threading.Thread(target=running.pop_all().close)).start()
            while http.get(f"{proxy.url}/readyz").status_code == 200:
                time.sleep(0.01)
            assert http.get(f"{proxy.url}/healthz").status_code == 200
            assert http.post(proxy.url + PATHS["chat"], json=CHAT).status_code == 503
            stall.resume.set()
            assert reply.read().endswith(b"data: [DONE]\n\n")
    stopping.join(5)
    assert not stopping.is_alive()


def test_the_drain_has_a_deadline(provider, http):
    provider.fail(Stall(after=1))
    with ExitStack() as reading:
        with proxy_to(provider.url, drain=0.1) as proxy:
            reply = reading.enter_context(http.stream("POST", proxy.url + PATHS["chat"], json={**CHAT, "stream": True}))
        with pytest.raises(httpx2.TransportError):
            reply.read()


def test_metrics(http):
    with (
        Provider(in_turn(Reply(calls=[Call("recall", {"query": "x"})]), "Done.")) as provider,
        proxy_to(provider.url) as proxy,
    ):
        provider.fail(Status(429))
        for content in (json.dumps(CHAT), json.dumps(CHAT), "{"):
            http.post(proxy.url + PATHS["chat"], content=content)
        families = text_string_to_metric_families(http.get(f"{proxy.url}/metrics").text)

    samples = {(sample.name, *sample.labels.values()): sample.value for each in families for sample in each.samples}
    assert samples["foveal_calls_total", "chat", "ok"] == 2
    assert samples["foveal_calls_total", "chat", "error"] == samples["foveal_refusals_total", "400"] == 1
    assert samples["foveal_billed_tokens_total", "input"] == sum(each.usage.input for each in provider.log)
    assert [samples[f"foveal_{name}",] for name in ("recalls_total", "call_seconds_count", "requests_in_flight")] == [
        1,
        3,
        0,
    ]


def test_a_refusal_after_an_overflow_is_traced_and_is_no_recovery(provider, http, caplog):
    rounds, history = [], [*ASK, {"role": "assistant", "content": "Fine. " * 900}, *ASK]
    provider.fail(Status(400, "prompt is too long: 3000 tokens > 1000 maximum"))
    with proxy_to(provider.url, RelaySetup(Context(), listeners=[rounds.append])) as proxy:
        body = body_for("messages", history, system="Be kind. " * 500, max_tokens=100)
        assert "Foveal: prompt is too long" in http.post(proxy.url + PATHS["messages"], json=body).text

    assert [(each.error, each.recovery) for each in rounds] == [("400", "overflow"), ("BudgetError", "")]
    assert summary(proxy.totals()) == "Calls: 2, failed: 1\n1 call failed with status 400."
    assert "sent it again" not in caplog.text


def test_a_recovery_counts_once_it_has_worked(provider, proxy, http):
    provider.fail(Status(400, "Unknown field: stream_options"))
    http.post(proxy.url + PATHS["chat"], json={**CHAT, "stream": True})
    assert 'foveal_recoveries_total{kind="usage option"} 1.0' in http.get(f"{proxy.url}/metrics").text
