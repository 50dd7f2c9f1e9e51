import asyncio
import hashlib
import json
import subprocess
import sys

import anthropic
import httpx
import httpx2
import openai
import pydantic
import pytest

from foveal.connect.wrap import wrap
from foveal.context import Context
from foveal.errors import BudgetError, InputError
from foveal.traces.files import default_folder
from foveal.traces.tracer import Tracer
from tests.connect.harness import APIS, KEY, Agent, body_for, client_for, connected, resource_of
from tests.support.provider import Call, Provider, Reply, Reset, Stall, Status, in_turn

ASK = [{"role": "user", "content": "Go."}]
LOOK_THEN_ANSWER = in_turn(Reply(calls=[Call("recall", {"query": "x"})], reasoning="Look."), "Done.")
AWS = {"aws_region": "us-east-1", "aws_session_token": "made-up"}

each_api = pytest.mark.parametrize("api", APIS)
each_mode = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@each_api
def test_the_original_is_untouched_and_copies_stay_wrapped(api):
    with Provider() as provider:
        original = client_for(api, provider.url)
        wrapped = wrap(original)
        for client in (original, wrapped, wrapped.with_options(timeout=9), wrap(wrapped, observe=True)):
            assert isinstance(client, type(original))
            resource_of(client, api).create(**body_for(api, ASK))

    assert ["recall" in each.request.tools for each in provider.log] == [False, True, True, False]
    assert {
        each.request.headers.get("x-api-key") or each.request.headers["authorization"][7:] for each in provider.log
    } == {KEY}


@each_api
def test_one_call_can_bypass_it_and_foveals_headers_stay_here(api):
    with Provider() as provider:
        create = resource_of(wrap(client_for(api, provider.url, default_headers={"Foveal-Scope": "a"})), api).create
        create(**body_for(api, ASK), extra_headers={"Foveal-Bypass": "1"})
        create(**body_for(api, ASK), extra_headers={"X-Mine": "kept"})

    bypassed, curated = (each.request for each in provider.log)
    assert bypassed.body == body_for(api, ASK)
    assert ("recall" in curated.tools, curated.headers["x-mine"]) == (True, "kept")
    assert not [name for name in (*bypassed.headers, *curated.headers) if name.startswith("foveal")]


@each_api
@each_mode
def test_observing_changes_nothing_and_leaves_traces(api, stream, tmp_path):
    def script(request):
        return Reply(calls=[Call("read", {"path": f"f{request.number}.py"})])

    def run(prepare):
        with Provider(script) as provider:
            agent = Agent(prepare(client_for(api, provider.url)), api, stream)
            replies = [agent.ask("Go.").usage, *(agent.step().usage for _ in range(7))]
        return [each.request.body for each in provider.log], replies

    with Tracer(tmp_path) as tracer:
        assert run(lambda client: wrap(client, 2_000, observe=True, tracer=tracer)) == run(lambda client: client)

    traces = [json.loads(line) for file in tmp_path.iterdir() for line in file.read_text().splitlines()]
    assert [trace["observed"] for trace in traces] == [True] * 8
    assert traces[-1]["tokens"] <= 2_000 < traces[-1]["original_tokens"]


def test_nothing_is_written_unless_asked():
    with Provider() as provider:
        wrap(client_for("chat", provider.url)).chat.completions.create(**body_for("chat", ASK))
    assert not default_folder().exists()


@each_api
def test_raw_and_streaming_responses(api):
    with Provider(lambda request: LOOK_THEN_ANSWER(request) if request.number < 2 else "Plain.") as provider:
        resource = resource_of(wrap(client_for(api, provider.url)), api)
        raw = resource.with_raw_response.create(**body_for(api, ASK))
        with resource.with_streaming_response.create(**body_for(api, ASK), stream=True) as lines:
            assert "Plai" in "".join(lines.iter_lines())

    assert raw.headers["request-id"] == "req_2"
    assert raw.elapsed.total_seconds() > 0
    assert "Done." in raw.parse().to_json()
    assert "recall" not in json.dumps(raw.parse().to_dict() | {"tools": None})


def test_beta_messages_and_a_callers_middleware():
    seen = []

    def watch(request, call_next):
        seen.append([tool["name"] for tool in request.json["tools"]])
        return call_next(request)

    with Provider(LOOK_THEN_ANSWER) as provider:
        client = wrap(client_for("messages", provider.url, middleware=[watch]))
        with client.beta.messages.stream(**body_for("messages", ASK), betas=["some-beta"]) as stream:
            assert "".join(stream.text_stream) == "Done."
            assert len(stream.get_final_message().usage.iterations) == 2

    assert seen == [["read"]]
    assert [each.request.headers["anthropic-beta"] for each in provider.log] == ["some-beta"] * 2


class Answer(pydantic.BaseModel):
    value: int


def test_parse_methods():
    with Provider(lambda _: '{"value": 7}') as provider:
        claude, gpt = wrap(client_for("messages", provider.url)), wrap(client_for("chat", provider.url))
        parsed = [
            claude.messages.parse(
                model="claude-opus-5-6", max_tokens=9, messages=ASK, output_format=Answer
            ).parsed_output,
            gpt.chat.completions.parse(model="gpt-5.5", messages=ASK, response_format=Answer).choices[0].message.parsed,
            gpt.responses.parse(model="gpt-5.5", input="Go.", text_format=Answer).output_parsed,
        ]

    assert parsed == [Answer(value=7)] * 3
    assert [each.request.tools for each in provider.log] == [[]] * 3


@each_api
@each_mode
@pytest.mark.parametrize("way", ["wrap", "async"])
def test_the_sdk_keeps_its_retries_and_its_errors(api, stream, way):
    sdk = anthropic if api == "messages" else openai
    with Provider() as provider, connected(way, api, provider.url, Context(), stream=stream, max_retries=1) as agent:
        provider.fail(Status(429, headers={"retry-after-ms": "1"}))
        assert agent.ask("Go.").text == "Done."
        provider.fail(Status(401, "Who are you?"))
        with pytest.raises(sdk.AuthenticationError, match="Who are you"):
            agent.ask("Again.")
    assert [each.status for each in provider.log] == [429, 200, 401]


@each_api
@each_mode
def test_a_dropped_connection_raises_what_it_would_without_foveal(api, stream):
    with Provider() as provider:
        raised = []
        for client in (client_for(api, provider.url), wrap(client_for(api, provider.url))):
            provider.fail(Reset(after=2))
            with pytest.raises(Exception, match=r"(?i)connect") as error:
                Agent(client, api, stream).ask("Go.")
            raised.append(error.type)
    assert raised[0] is raised[1]


@each_api
def test_text_arrives_at_once_and_closing_the_stream_ends_the_call(api):
    with Provider(lambda _: "Words. " * 50) as provider:
        provider.fail(Stall(after=6))
        create = resource_of(wrap(client_for(api, provider.url, timeout=5)), api).create
        with create(**body_for(api, ASK), stream=True) as stream:
            assert any("Word" in event.to_json() for event in stream)
        assert provider.log[0].abandoned.wait(5)


@each_api
def test_cancelling_an_async_stream_ends_the_call(api):
    async def listen(url):
        async with wrap(client_for(api, url, asynchronous=True)) as client:
            stream = await resource_of(client, api).create(**body_for(api, ASK), stream=True)
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.2):
                    _ = [event async for event in stream]
            assert await asyncio.to_thread(provider.log[0].abandoned.wait, 5)

    with Provider() as provider:
        provider.fail(Stall(after=2))
        asyncio.run(listen(provider.url))


@each_mode
@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_bedrock_and_vertex(cloud, stream):
    with Provider(LOOK_THEN_ANSWER) as provider:
        if cloud == "bedrock":
            client = anthropic.AnthropicBedrock(base_url=provider.url, aws_access_key="a", aws_secret_key="b", **AWS)
        else:
            client = anthropic.AnthropicVertex(base_url=provider.url, region="r", project_id="p", access_token="t")
        model = {"bedrock": "us.anthropic.claude-opus-5-6-v1:0", "vertex": "claude-opus-5-6@20261101"}[cloud]
        agent = Agent(wrap(client), "messages", stream)
        assert [agent.ask("Go.", model=model).text, agent.ask("Again.", model=model).text] == ["Done."] * 2

    assert (provider.rejections, len(provider.log[-1].request.results)) == ([], 1)
    signatures = {each.request.headers["authorization"] for each in provider.log}
    assert len(signatures) == (3 if cloud == "bedrock" else 1)


def test_openai_on_bedrock_signs_the_bytes_that_are_sent():
    sent = []
    with Provider(LOOK_THEN_ANSWER) as provider:
        keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", **AWS}
        http = openai.DefaultHttpxClient(event_hooks={"request": [sent.append]})
        client = openai.BedrockOpenAI(base_url=f"{provider.url}/v1", http_client=http, **keys)
        assert Agent(wrap(client), "responses").ask("Go.").text == "Done."

    assert [r.headers["x-amz-content-sha256"] for r in sent] == [hashlib.sha256(r.content).hexdigest() for r in sent]
    assert len({request.headers["authorization"] for request in sent}) == 2


@each_mode
def test_openai_on_the_older_httpx(stream):
    with Provider(LOOK_THEN_ANSWER) as provider:
        agent = Agent(wrap(client_for("chat", provider.url, http_client=httpx.Client())), "chat", stream)
        assert agent.ask("Go.").text == "Done."
        provider.fail(Status(429))
        with pytest.raises(openai.RateLimitError):
            agent.ask("Again.")


def test_azure_and_extra_body():
    sent = []

    def upstream(request):
        sent.append(request)
        return httpx2.Response(200, json=Provider().respond("chat", json.loads(request.content)))

    http = httpx2.Client(transport=httpx2.MockTransport(upstream))
    client = openai.AzureOpenAI(azure_endpoint="http://127.0.0.1:1", api_key=KEY, api_version="v", http_client=http)
    wrap(client).chat.completions.create(**body_for("chat", ASK), seed=1, extra_body={"top_k": 3, "seed": openai.omit})

    body = json.loads(sent[0].content)
    assert sent[0].url.raw_path == b"/openai/deployments/gpt-5.5/chat/completions?api-version=v"
    assert (body["top_k"], "seed" in body, len(body["tools"])) == (3, False, 2)


def test_other_endpoints_are_left_alone():
    with Provider() as provider:
        assert wrap(client_for("chat", provider.url)).models.list().data == []
        counted = wrap(client_for("messages", provider.url)).messages.count_tokens(model="claude-x", messages=ASK)
    assert counted.input_tokens > 0


@each_api
def test_scopes_do_not_share_a_hidden_exchange(api):
    with Provider(in_turn(Reply(calls=[Call("recall", {"query": "x"})]), "Done.")) as provider:
        agent = Agent(wrap(client_for(api, provider.url), scope="ann"), api)
        agent.ask("Go.")
        Agent(agent.client, api, history=list(agent.history)).ask("Again.", extra_headers={"Foveal-Scope": "bob"})
        agent.ask("Again.")
    assert [len(each.request.results) for each in provider.log] == [0, 1, 0, 1]


@each_api
def test_a_request_that_cannot_fit_raises_before_it_is_sent(api):
    with Provider() as provider:
        client = wrap(client_for(api, provider.url, max_retries=2), context=Context(50, strict=True))
        with pytest.raises(BudgetError):
            Agent(client, api, history=[{"role": "system", "content": "Be kind. " * 99}]).ask("Go.")
    assert provider.log == []


def test_a_malformed_request_gets_the_providers_error():
    with Provider() as provider, pytest.raises(anthropic.BadRequestError, match="Unexpected role"):
        wrap(client_for("messages", provider.url)).messages.create(
            **body_for("messages", [{"role": "x", "content": "y"}])
        )


def test_misuse_is_explained():
    with pytest.raises(InputError, match=r"but got builtins\.type"):
        wrap(openai.OpenAI)
    with pytest.raises(InputError, match="not both"):
        wrap(openai.OpenAI(api_key=KEY, base_url="http://127.0.0.1:1"), 1_000, context=Context())


def test_neither_sdk_is_imported_for_the_others_sake():
    code = "import sys, foveal.connect.wrap; print({'anthropic', 'openai', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env={}) == "set()\n"
