"""What is particular to Gemini and Converse, through the real google-genai and boto3 clients."""

import gc
import json

import httpx2
import pytest
from aiohttp.test_utils import make_mocked_request
from botocore.exceptions import ClientError, EventStreamError
from google import genai
from google.genai import errors, types

from foveal import Context, wrap
from foveal.cli import main
from foveal.connect.proxy.guard import RefusalError
from foveal.connect.proxy.upstream import Upstreams
from foveal.connect.rounds import GAVE_UP
from foveal.errors import InputError
from foveal.logs.read import read_log
from foveal.traces.tracer import Tracer
from foveal.wire.formats import DIALECTS
from tests.connect import harness
from tests.connect.harness import KEY, MODELS, Agent, client_for, connected, file_text
from tests.support.conversations import CLOUD_MODELS, talk_in
from tests.support.provider import Break, Call, Provider, Reply, Stall, Status, in_turn

RECALL, READ = Call("recall", {"query": "value"}), Call("read", {"path": "a.py"})
WAYS = [(way, api) for api in CLOUD_MODELS for way in ("wrap", "proxy")] + [("async", "gemini")]
each_way, each_api = pytest.mark.parametrize(("way", "api"), WAYS), pytest.mark.parametrize("api", CLOUD_MODELS)
each_kind = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def cut_history(api):
    """Long enough to be cut at a budget of 8,000, so that `recall` is declared."""
    return talk_in(api, tools=("read",)).work(20).reply("So far, so good.").say("Go on.").items


@each_way
@each_kind
def test_a_hidden_round_is_one_reply_with_its_output_summed(way, api, stream):
    script = in_turn(Reply("Let me look.", [RECALL], "Hm."), Reply("Found it.", [READ], "So."), "Done.")
    with Provider(script) as provider, connected(way, api, provider.url, Context(8_000), stream=stream) as agent:
        agent.history = cut_history(api)
        seen = agent.step()
        assert (agent.step().text, "recall" in str(agent.history)) == ("Done.", False)
    first, second, third = provider.log
    assert (seen.text, [name for _, name, _ in seen.calls]) == ("Let me look.\n\nFound it.", ["read"])
    total = seen.usage.get("totalTokens") or seen.usage["total_token_count"]
    assert total == second.usage.input + first.usage.output + second.usage.output
    assert third.request.results[-2:] == [second.request.results[-1], file_text("a.py")]
    assert (provider.rejections, provider.dropped) == ([], [])


@pytest.mark.parametrize(
    ("api", "model"),
    [*CLOUD_MODELS.items(), ("gemini", "gemini-2.5-pro"), ("converse", "meta.llama3-3-70b-instruct-v1:0")],
)
@pytest.mark.parametrize("calls", [[RECALL, READ], [READ, RECALL, READ]], ids=["first", "between"])
@each_kind
def test_a_recall_beside_the_clients_calls_is_answered_in_its_place(api, model, calls, stream, monkeypatch):
    monkeypatch.setitem(harness.MODELS, api, model)
    with (
        Provider(in_turn(Reply(calls=calls), "Done.")) as provider,
        connected("wrap", api, provider.url, Context(8_000), stream=stream) as agent,
    ):
        agent.history = cut_history(api)
        assert len(agent.step().calls) == len(calls) - 1
        before = list(agent.history)
        agent.step()
        assert len(provider.log[1].request.results) == len(provider.log[0].request.results) + len(calls)
        assert not provider.dropped
        Agent(client_for(api, provider.url), api, history=before).step()  # Valid without Foveal too.


@each_api
@each_kind
def test_a_model_that_only_ever_recalls_is_stopped(api, stream):
    with (
        Provider(lambda _: Reply(calls=[RECALL])) as provider,
        connected("wrap", api, provider.url, Context(8_000), stream=stream) as agent,
    ):
        agent.history = cut_history(api)
        seen = agent.step()
    assert (seen.text, seen.calls, seen.stop in ("STOP", "end_turn"), provider.rejections) == (GAVE_UP, [], True, [])


@each_way
@each_kind
def test_an_overflow_is_cut_and_sent_again(way, api, stream):
    with Provider(window=9_000) as provider, connected(way, api, provider.url, Context(), stream=stream) as agent:
        agent.history = cut_history(api)
        assert agent.step().text == "Done."
    assert {each.rejection.rule for each in provider.log[:-1]} == {"window"}


@each_way
@each_kind
def test_an_error_is_the_sdks_own(way, api, stream):
    with Provider() as provider, connected(way, api, provider.url, Context(), stream=stream) as agent:
        provider.fail(Status(429, "Slow down."))
        with pytest.raises((errors.ClientError, ClientError), match=r"(RESOURCE_EXHAUSTED|Throttling).*Slow down"):
            agent.ask("Hello.")


@each_way
@pytest.mark.parametrize("fault", [Break(1, message="Broke."), Status(403, "Broke.")], ids=["in it", "before it"])
def test_an_error_in_a_hidden_round_ends_the_stream(way, api, fault):
    with (
        Provider(in_turn(Reply("Let me look.", [RECALL]), "A reply that is never finished.")) as provider,
        connected(way, api, provider.url, Context(8_000), stream=True) as agent,
    ):
        agent.history = cut_history(api)
        provider.fail(None, fault)
        with pytest.raises((errors.APIError, EventStreamError), match="Broke"):
            agent.step()


def test_bedrocks_stream_arrives_as_it_is_written_and_closes():
    with Provider(lambda _: "A reply in several pieces.") as provider:
        provider.fail(stall := Stall(after=2))
        client = wrap(client_for("converse", provider.url))
        response = client.converse_stream(modelId=MODELS["converse"], messages=talk_in("converse").items)
        events = iter(response["stream"])
        assert [*next(events), *next(events)] == ["messageStart", "contentBlockDelta"]
        assert response["ResponseMetadata"]["HTTPStatusCode"] == 200
        response["stream"].close()
        assert provider.log[0].abandoned.wait(10)
        stall.resume.set()


@each_api
def test_a_heartbeat_adds_nothing_to_a_reply(api, monkeypatch):
    monkeypatch.setattr("foveal.connect.loop._SILENCE", 1)
    monkeypatch.setattr("foveal.context.session.Session.may_hold_back", lambda _: ["read"])
    with (
        Provider(lambda _: Reply("Reading.", [READ, READ])) as provider,
        connected("wrap", api, provider.url, Context(), stream=True) as agent,
    ):
        seen = agent.ask("Go.")
    assert (seen.text, len(seen.calls)) == ("Reading.", 2)


@each_kind
def test_a_chat_with_automatic_function_calling(stream):
    def read(path: str) -> str:
        """Reads a file."""
        return file_text(path)

    def script(request):
        step = RECALL if request.number == 25 else Call("read", {"path": f"f{request.number}.py"})
        return Reply("Next, one more.", [step]) if request.number < 30 else "Done."

    config = types.GenerateContentConfig(tools=[read], automatic_function_calling={"maximum_remote_calls": 50})
    with Provider(script, window=8_000) as provider, wrap(client_for("gemini", provider.url), 8_000) as client:
        chat = client.chats.create(model=MODELS["gemini"], config=config)
        chunks = list(chat.send_message_stream("Go.")) if stream else [chat.send_message("Go.")]
    assert "".join(part.text or "" for chunk in chunks for part in chunk.parts).endswith("Done.")
    assert (provider.rejections, provider.dropped, len(provider.log)) == ([], [], 31)
    assert provider.log[-1].usage.cached >= provider.log[-2].usage.input - 128 or provider.log[-2].usage.input < 4_096


@each_api
def test_the_original_is_untouched_and_either_outlives_the_other(api):
    def size(client):
        Agent(client, api, history=cut_history(api)).step()
        return provider.log[-1].usage.input

    with Provider() as provider:
        original = client_for(api, provider.url)
        assert size(wrap(original, 8_000)) <= 8_000
        gc.collect()
        assert size(original) > 12_000
        again = wrap(wrap(original, 4_000), 100_000)
        assert isinstance(again, type(original))
        del original
        gc.collect()
        assert size(again) > 12_000


@each_kind
def test_a_client_for_vertex_is_curated_too(stream):
    with Provider() as provider:
        client = genai.Client(vertexai=True, api_key=KEY, http_options={"base_url": provider.url})
        Agent(wrap(client, 8_000), "gemini", stream, history=cut_history("gemini")).step()
    assert ("/publishers/google/" in provider.log[0].request.path, provider.log[0].usage.input <= 8_000) == (True, True)


@each_api
def test_tools_on_demand(api):
    talk = talk_in(api, tools=[f"tool_{number}" for number in range(60)])
    script = in_turn(Reply(calls=[Call("search_tools", {"query": "tool_7"})]), "Done.")
    with Provider(script) as provider, connected("wrap", api, provider.url, Context(defer_tools=True)) as agent:
        assert agent.ask("Go.", tools=talk.tools).text == "Done."
    assert ["tool_7" in each.request.tools for each in provider.log] == [False, True]


def test_another_of_amazons_services_is_refused():
    with Provider() as provider, pytest.raises(InputError, match="got one for s3"):
        wrap(client_for("converse", provider.url, service="s3"))


@each_api
def test_traces_are_priced_and_can_be_replayed(api, tmp_path, capsys):
    script = in_turn(*(Reply(calls=[Call("read", {"path": f"f{n}.py"})]) for n in range(30)))
    with Provider(script) as provider, Tracer(tmp_path, content=True) as tracer:
        agent = Agent(wrap(client_for(api, provider.url), 8_000, tracer=tracer, summary=False), api, stream=True)
        for number in range(30):
            agent.step() if number else agent.ask("Go.")
    (path,) = tmp_path.iterdir()
    assert all(json.loads(line)["cost"] > 0 for line in path.read_text().splitlines())
    (recording,) = read_log(path)
    assert [(call.model, call.usage.input) for call in recording.calls] == [
        (MODELS[api], each.usage.input) for each in provider.log
    ]
    for command in (["report"], ["replay", "--budget=8000"]):
        assert main([*command, str(path)]) == 0
        shown = capsys.readouterr()
        assert ("30 calls" in shown.out, "failed" in shown.out, shown.err) == (True, False, "")


@pytest.mark.parametrize(
    ("path", "headers", "host"),
    [
        ("/v1beta/models/gemini-2.5-pro:generateContent", {"x-goog-api-key": KEY}, "generativelanguage.googleapis.com"),
        ("/v1/models/gemini-2.5-pro:countTokens", {"x-goog-api-key": KEY}, "generativelanguage.googleapis.com"),
        ("/v1/models?key=made-up", {}, "generativelanguage.googleapis.com"),
        ("/upload/v1beta/files", {"authorization": "Bearer made-up"}, "generativelanguage.googleapis.com"),
        ("/v1/chat/completions", {"authorization": "Bearer AIza-made-up"}, None),
        ("/v1/messages", {"x-goog-api-key": KEY}, None),
        ("/v1beta/models/gemini-2.5-pro:generateContent", {"x-api-key": "sk-ant-made-up"}, None),
        ("/v1beta/models", {"authorization": "Bearer sk-made-up"}, None),
        ("/v1beta/models/gemini-2.5-pro:generateContent?key=sk-ant-made-up", {}, None),
        ("/v1/models?key=a", {"authorization": "Bearer sk-made-up"}, "api.openai.com"),
        ("/model/any/converse", {"authorization": "Bearer made-up"}, None),
    ],
)
def test_a_key_goes_only_to_its_maker(path, headers, host):
    request = make_mocked_request("POST", path, headers)
    if host:
        assert str(Upstreams().url_for(request)) == f"https://{host}{path}"
    else:
        with pytest.raises(RefusalError, match="Set --upstream"):
            Upstreams().url_for(request)


@each_api
def test_a_stream_is_read_wherever_its_chunks_end_and_passes_unchanged(api):
    path = DIALECTS[api].address("", MODELS[api]).replace(":g", ":streamG").replace("/converse", "/converse-stream")
    body, script = DIALECTS[api].posted(talk_in(api).body), lambda _: Reply("Some words, in pieces.", [READ], "Why.")
    with Provider(script) as provider, httpx2.Client(trust_env=False) as http:
        content = http.post(f"{provider.url}{path}?alt=sse", json=body, headers={"authorization": "Bearer k"}).content
    reply = DIALECTS[api].reply()
    framer = reply.framer()
    events = [event for at in range(len(content) + 1) for event in framer.feed(content[at : at + 1])]
    assert b"".join(map(reply.feed, events)) + reply.held == content
    assert reply.response == DIALECTS[api].reply().whole(content) == provider.log[0].response
    assert DIALECTS[api].reply().whole(content[: len(content) // 2]) is None
