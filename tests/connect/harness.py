"""A small agent on the real SDKs, and the ways to put Foveal in front of it."""

import asyncio
import inspect
import json
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anthropic
import openai

from foveal.connect.background import Background
from foveal.connect.proxy.server import Proxy, ProxyOptions
from foveal.connect.proxy.upstream import Upstreams
from foveal.connect.reporter import RelaySetup
from foveal.connect.wrap import wrap
from foveal.context import Context
from tests.connect import clouds
from tests.support.conversations import CLOUD_MODELS, cloud_result, cloud_text, cloud_tool

APIS = ("messages", "chat", "responses")
ALL_APIS = (*APIS, *CLOUD_MODELS)
KEY = "made-up-key-0123456789"
MODELS = {"messages": "claude-opus-5-6", "chat": "gpt-5.5", "responses": "gpt-6.3-astra", **CLOUD_MODELS}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
READ = {
    "messages": {"name": "read", "input_schema": SCHEMA},
    "chat": {"type": "function", "function": {"name": "read", "parameters": SCHEMA}},
    "responses": {"type": "function", "name": "read", "parameters": SCHEMA},
    **{api: cloud_tool(api, "read", SCHEMA) for api in CLOUD_MODELS},
}
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


def client_for(api: str, url: str, *, asynchronous: bool = False, **options: Any) -> Any:
    if api in CLOUD_MODELS:
        return clouds.gemini_client(url, KEY, **options) if api == "gemini" else clouds.bedrock_client(url, **options)
    options = {"api_key": KEY, "max_retries": 0, **options}
    if api == "messages":
        return (anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic)(base_url=url, **options)
    return (openai.AsyncOpenAI if asynchronous else openai.OpenAI)(base_url=f"{url}/v1", **options)


def body_for(api: str, items: list[Any], **fields: Any) -> dict[str, Any]:
    own = {
        "messages": {"max_tokens": 1_000, "messages": items},
        "chat": {"messages": items},
        "responses": {"input": items},
        "gemini": {"contents": items},
        "converse": {"messages": items},
    }
    return {"model": MODELS[api], "tools": [READ[api]], **own[api], **fields}


def resource_of(client: Any, api: str) -> Any:
    return client.chat.completions if api == "chat" else getattr(client, api)


@contextmanager
def proxy_to(upstream: str, setup: RelaySetup | None = None, erasers: Any = (), **options: Any) -> Iterator[Proxy]:
    """A proxy on a thread of its own. Leaving the block drains it."""
    proxy = Proxy(
        setup or RelaySetup(Context()), ProxyOptions(upstreams=Upstreams.chosen(upstream), **options), erasers
    )
    loop, listening = asyncio.new_event_loop(), proxy.listening()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    asyncio.run_coroutine_threadsafe(listening.__aenter__(), loop).result()
    try:
        yield proxy
    finally:
        asyncio.run_coroutine_threadsafe(listening.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def settle(context: Context, runner: asyncio.Runner | None = None) -> None:
    """Waits for Foveal's own requests to end. An async client's get on only while its loop runs."""
    errors = [call.error for gate in Background.of(context)._gates.values() for call in [*gate.running]]
    waiting = partial(futures.wait, errors, 30)
    assert not (runner.run(asyncio.to_thread(waiting)) if runner else waiting()).not_done


def file_text(path: str, lines: int = 30) -> str:
    return "\n".join(f"{path} line {n}: value_{path[:-3]}_{n} = compute({n * 37 % 101})" for n in range(lines))


@dataclass
class Seen:
    """A reply as the SDK gave it to the agent."""

    text: str
    calls: list[tuple[str, str, dict[str, Any]]]
    usage: dict[str, Any]
    stop: str
    response: Any


@dataclass
class Agent:
    client: Any
    api: str
    stream: bool = False
    read: Callable[[str], str] = file_text
    history: list[Any] = field(default_factory=list)
    runner: asyncio.Runner | None = None

    def ask(self, text: str, **fields: Any) -> Seen:
        is_cloud = self.api in CLOUD_MODELS
        self.history.append(cloud_text(self.api, "user", text) if is_cloud else {"role": "user", "content": text})
        return self.step(**fields)

    def step(self, **fields: Any) -> Seen:
        """One call to the model, and the results of the calls that it makes."""
        if self.api in CLOUD_MODELS:
            return getattr(self, f"_step_{self.api}")(body_for(self.api, self.history, **fields))
        resource, body = resource_of(self.client, self.api), body_for(self.api, self.history, **fields)
        if self.api == "chat" and self.stream:
            # The stream helper takes only strict tools.
            strict = {"type": "function", "function": {**READ["chat"]["function"], "strict": True}}
            body = {"stream_options": {"include_usage": True}, **body, "tools": [strict]}
        response = self.runner.run(self._call_async(resource, body)) if self.runner else self._call(resource, body)
        return getattr(self, f"_take_{self.api}")(response)

    def _step_gemini(self, body: dict[str, Any]) -> Seen:
        """It keeps each chunk as a content, and gives its results no ids, as the SDK's own chats do."""
        call = clouds.call_gemini_async if self.runner else clouds.call_gemini
        chunks = call(self.client, body, self.stream)
        chunks = self.runner.run(chunks) if self.runner else chunks
        *reasons, reason = (chunk.candidates[0].finish_reason for chunk in chunks)
        assert not any(reasons)
        self.history += (contents := [chunk.candidates[0].content for chunk in chunks])
        parts = [part for content in contents for part in content.parts]
        calls = [(made.id, made.name, made.args) for part in parts if (made := part.function_call)]
        if results := [cloud_result("gemini", (name, None), self.read(args["path"])) for _, name, args in calls]:
            self.history.append({"role": "user", "parts": results})
        text = "".join(part.text or "" for part in parts if not part.thought)
        return Seen(text, calls, chunks[-1].usage_metadata.model_dump(exclude_none=True), reason.value, chunks[-1])

    def _step_converse(self, body: dict[str, Any]) -> Seen:
        response = clouds.call_bedrock(self.client, body, self.stream)
        self.history.append(message := response["output"]["message"])
        calls = [(c["toolUseId"], c["name"], c["input"]) for block in message["content"] if (c := block.get("toolUse"))]
        if results := [cloud_result("converse", call_id, self.read(args["path"])) for call_id, _, args in calls]:
            self.history.append({"role": "user", "content": results})
        text = "\n\n".join(block["text"] for block in message["content"] if "text" in block)
        return Seen(text, calls, response["usage"], response["stopReason"], response)

    def _call(self, resource: Any, body: dict[str, Any]) -> Any:
        if not self.stream:
            return resource.create(**body)
        with resource.stream(**body) as stream:
            return self._final(stream)

    async def _call_async(self, resource: Any, body: dict[str, Any]) -> Any:
        if not self.stream:
            return await resource.create(**body)
        async with resource.stream(**body) as stream:
            return await self._final(stream)

    def _final(self, stream: Any) -> Any:
        name = {"messages": "message", "chat": "completion", "responses": "response"}[self.api]
        return getattr(stream, f"get_final_{name}")()

    def _take_messages(self, response: Any) -> Seen:
        calls = [(block.id, block.name, block.input) for block in response.content if block.type == "tool_use"]
        self.history.append({"role": "assistant", "content": response.content})
        if calls:
            results = [{"type": "tool_result", "tool_use_id": c[0], "content": self.read(c[2]["path"])} for c in calls]
            self.history.append({"role": "user", "content": results})
        text = "\n\n".join(block.text for block in response.content if block.type == "text")
        return Seen(text, calls, response.usage.to_dict(), response.stop_reason, response)

    def _take_chat(self, response: Any) -> Seen:
        [choice] = response.choices
        made = choice.message.tool_calls or []
        calls = [(call.id, call.function.name, json.loads(call.function.arguments)) for call in made]
        functions = [{"name": call.function.name, "arguments": call.function.arguments} for call in made]
        wire = [{"id": c.id, "type": "function", "function": f} for c, f in zip(made, functions, strict=True)]
        said = {"role": choice.message.role, "content": choice.message.content}
        self.history.append({**said, "tool_calls": wire} if wire else said)
        self.history += [{"role": "tool", "tool_call_id": c[0], "content": self.read(c[2]["path"])} for c in calls]
        usage = response.usage.to_dict() if response.usage else {}
        return Seen(choice.message.content or "", calls, usage, choice.finish_reason, response)

    def _take_responses(self, response: Any) -> Seen:
        made = [item for item in response.output if item.type == "function_call"]
        calls = [(item.call_id, item.name, json.loads(item.arguments)) for item in made]
        self.history += response.output
        for call_id, _, arguments in calls:
            self.history.append(
                {"type": "function_call_output", "call_id": call_id, "output": self.read(arguments["path"])}
            )
        text = "\n\n".join(item.content[0].text for item in response.output if item.type == "message")
        return Seen(text, calls, response.usage.to_dict(), response.status, response)


@contextmanager
def connected(
    way: str, api: str, upstream: str, context: Context, *, stream: bool = False, tracer: Any = None, **options: Any
) -> Iterator[Agent]:
    """An agent with Foveal before its provider, by way of `wrap`, `async` (wrap again) or `proxy`."""
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner()) if way == "async" else None
        if way == "proxy":
            options |= {"bearer": True} if api == "converse" else {}  # A signed body cannot be changed on its way.
            setup = RelaySetup(context, listeners=[tracer.call] if tracer else [])
            client = client_for(api, stack.enter_context(proxy_to(upstream, setup)).url, **options)
        else:
            client = wrap(
                client_for(api, upstream, asynchronous=way == "async", **options), context=context, tracer=tracer
            )
        try:
            yield Agent(client, api, stream, runner=runner)
        finally:
            if runner and api == "gemini":
                runner.run(client.aio.aclose())
            if inspect.iscoroutine(closed := client.close()):
                runner.run(closed)
