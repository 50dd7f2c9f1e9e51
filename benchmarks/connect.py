"""What `wrap` and the proxy add to a call, and what the proxy holds in memory.

    python benchmarks/connect.py DATA [latency] [streams] [conversations] [--headroom PROGRAM]

DATA holds conversations as *.json.xz, each with Chat Completions `messages`. Every call of a conversation goes to a
loopback upstream that answers at once: directly, and by each way in, in shuffled order. The time added is the
difference from the direct call, over the calls whose history has 90k to 110k tokens. Memory is read from /proc.
"""

import argparse
import asyncio
import json
import lzma
import multiprocessing
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from itertools import accumulate
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import anthropic
import openai
from aiohttp import web
from msgspec.structs import replace

from foveal.connect.wrap import wrap
from foveal.meter.sizes import count_message
from foveal.wire.formats import read_request, write_request

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
MODELS = {"messages": "claude-sonnet-4-6", "chat": "gpt-5.5", "responses": "gpt-5.5"}
BUDGETS = {"whole": 900_000, "cut": 32_000}
"""With the first, all of the history is forwarded. With the second, most of it is out of view."""
HEADERS = {"content-type": "application/json", "anthropic-version": "2023-06-01", "authorization": "Bearer made-up"}
TOOL = {"type": "function", "function": {"name": "run", "description": "Run.", "parameters": {"type": "object"}}}
LOW, HIGH, STREAMS, CONVERSATIONS = 90_000, 110_000, 200, 10_000
OFFLINE = dict.fromkeys(("DO_NOT_TRACK", "HEADROOM_OFFLINE", "HF_HUB_OFFLINE"), "1") | {
    "HEADROOM_BEACON": "off",
    "HEADROOM_TELEMETRY": "off",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


def upstream(listener: socket.socket) -> None:
    """Answers with a fixed reply. A stream is held open until all the others have begun."""
    everyone = asyncio.Barrier(STREAMS)

    async def answer(request: web.Request) -> web.StreamResponse:
        tokens = len(await request.read()) // 4
        if "x-hold" in request.headers:
            await (stream := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
            for n in range(50):
                await stream.write(b'data: {"id":"c","choices":[{"index":0,"delta":{"content":"word "}}]}\n\n')
                await (everyone.wait() if n == 0 else asyncio.sleep(0.02))
            await stream.write(b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n')
            return stream
        said = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Done."}]}
        usage = {"input_tokens": tokens, "output_tokens": 2}
        choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
        replies = {
            "messages": {**said, "stop_reason": "end_turn", "usage": usage},
            "completions": {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 2}},
            "responses": {"output": [{**said, "content": [{"type": "output_text", "text": "Done."}]}], "usage": usage},
        }
        return web.json_response({"id": "r", **replies.get(request.path.rpartition("/")[2], {})})

    app = web.Application(client_max_size=1 << 28)
    app.router.add_route("*", "/{path:.*}", answer)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)


@contextmanager
def server(command: list[str], **environment: str) -> Iterator[tuple[int, int]]:
    """The port and the process id of a proxy, run as a new user with its default settings."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [*command, "--port", str(port)], env={"HOME": home, **environment}, cwd=home, **quiet
        )
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield port, process.pid
        finally:
            process.kill()
            process.wait()


def foveal_proxy(url: str, budget: int):
    return server([sys.executable, "-m", "foveal", "serve", "--upstream", url, "--budget", str(budget)])


def headroom_proxy(program: str, url: str):
    flags = ["--anthropic-api-url", url, "--openai-api-url", url, "--no-rate-limit", "--no-subscription-tracking"]
    return server([program, "proxy", *flags], **OFFLINE, TIKTOKEN_CACHE_DIR=os.environ.get("TIKTOKEN_CACHE_DIR", ""))


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # Linux's clock id for the CPU time of another process.


def megabytes(pid: int, field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def long_conversations(data: Path) -> Iterator[list[dict]]:
    """The messages of those that reach the measured size, up to its top."""
    for path in sorted(data.glob("*.json.xz")):
        messages = json.loads(lzma.decompress(path.read_bytes()))["messages"]
        sizes = list(accumulate(map(count_message, read_request({"messages": messages}, "chat").messages)))
        if sizes[-1] > LOW:
            yield messages[: bisect(sizes, HIGH)]


def calls(messages: list[dict], api: str) -> Iterator[tuple[dict, int]]:
    """Each request of a conversation in one format, and the tokens of its history."""
    request, tokens = read_request({"messages": messages, "tools": [TOOL]}, "chat"), 0
    for end, message in enumerate(request.messages):
        if end and message.role == "assistant" and request.messages[end - 1].role != "assistant" and tokens > LOW * 0.7:
            body = write_request(replace(request, model=MODELS[api], messages=request.messages[:end]), api)
            yield body | ({"max_tokens": 1_000} if api == "messages" else {}), tokens
        tokens += count_message(message)


def over_http(port: int, pid: int | None, api: str) -> Callable[[dict], tuple[float, float]]:
    connection = HTTPConnection("127.0.0.1", port)

    def call(body: dict) -> tuple[float, float]:
        content = json.dumps(body).encode()
        connection.close()  # Servers drop idle connections, so every way gets a new one, outside the timing.
        connection.connect()
        cpu, began = cpu_seconds(pid) if pid else 0, time.perf_counter()
        connection.request("POST", PATHS[api], content, HEADERS)
        reply = connection.getresponse()
        text, took = reply.read(), time.perf_counter() - began
        assert b"Done." in text, text
        time.sleep(0.005)  # Work that follows the reply counts as CPU time, and must not delay the next way.
        return took, cpu_seconds(pid) - cpu if pid else 0

    return call


def through_sdk(url: str, api: str, budget: int | None) -> Callable[[dict], tuple[float, float]]:
    make = anthropic.Anthropic if api == "messages" else openai.OpenAI
    client = make(api_key="made-up", base_url=url if api == "messages" else f"{url}/v1")
    client = wrap(client, budget) if budget else client
    create = (client.chat.completions if api == "chat" else getattr(client, api)).create

    def call(body: dict) -> tuple[float, float]:
        cpu, began = time.process_time(), time.perf_counter()
        create(**body)
        return time.perf_counter() - began, time.process_time() - cpu

    return call


def latency(args: argparse.Namespace, port: int) -> None:
    url, order = f"http://127.0.0.1:{port}", random.Random(0)
    conversations = list(long_conversations(args.data))[:: args.every]
    print(f"Milliseconds added at {LOW:,} to {HIGH:,} tokens of history, in {len(conversations)} conversations")
    print(f"{'':32}{'median':>8}{'p90':>8}{'CPU':>8}{'calls':>7}")
    with ExitStack() as stack:
        proxies = {f"proxy, {name}": stack.enter_context(foveal_proxy(url, n)) for name, n in BUDGETS.items()}
        if args.headroom:
            proxies["Headroom's proxy"] = stack.enter_context(headroom_proxy(args.headroom, url))
        for api in PATHS:
            ways = {"http": over_http(port, None, api), "sdk": through_sdk(url, api, None)}
            ways |= {name: over_http(*found, api) for name, found in proxies.items()}
            ways |= {f"wrap, {name}": through_sdk(url, api, budget) for name, budget in BUDGETS.items()}
            added = defaultdict(list)
            for body, tokens in (call for messages in conversations for call in calls(messages, api)):
                took = {name: ways[name](body) for name in order.sample(list(ways), len(ways))}
                for name in list(ways)[2:] if tokens >= LOW else ():
                    base = took["sdk" if name.startswith("wrap") else "http"]
                    added[name].append([1e3 * (ours - plain) for ours, plain in zip(took[name], base, strict=True)])
            for name, pairs in added.items():
                wall, cpu = zip(*pairs, strict=True)
                figures = f"{median(wall):8.1f}{quantiles(wall, n=10)[-1]:8.1f}{median(cpu):8.1f}{len(wall):7}"
                print(f"{api:11}{name:21}{figures}", flush=True)


def distinct(messages: list[dict], n: int, **fields: object) -> bytes:
    """A conversation that shares no text with the others, so no cache can hold it once for all."""
    own = [
        {**each, "content": f"{n} {each['content']}"} if type(each.get("content")) is str else each for each in messages
    ]
    return json.dumps({"model": MODELS["chat"], "tools": [TOOL], "messages": own, **fields}).encode()


def streams(args: argparse.Namespace, port: int) -> None:
    requests = (call for messages in long_conversations(args.data) for call in calls(messages, "chat"))
    body = next(body for body, tokens in requests if tokens >= 100_000)

    async def listen(session: aiohttp.ClientSession, url: str, n: int) -> None:
        content = distinct(body["messages"], n, stream=True)
        async with session.post(url, data=content, headers={**HEADERS, "x-hold": "1"}) as reply:
            assert (await reply.read()).count(b"word") == 50

    async def together(url: str) -> None:
        unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
        async with aiohttp.ClientSession(**unlimited) as session:
            await asyncio.gather(*(listen(session, url, n) for n in range(STREAMS)))

    for name, budget in BUDGETS.items():
        with foveal_proxy(f"http://127.0.0.1:{port}", budget) as (proxy, pid):
            asyncio.run(together(f"http://127.0.0.1:{proxy}{PATHS['chat']}"))
            print(f"{STREAMS} streams of 100k tokens, open at once, {name}: peak {megabytes(pid, 'VmHWM'):.0f} MB")


def conversations(args: argparse.Namespace, port: int) -> None:
    messages = next(long_conversations(args.data))
    ends = [end for end, message in enumerate(messages) if message["role"] == "assistant"]
    messages = messages[: next(end for end in ends if len(json.dumps(messages[:end])) > 30_000)]
    with foveal_proxy(f"http://127.0.0.1:{port}", 4_000) as (proxy, pid):
        connection = HTTPConnection("127.0.0.1", proxy)
        print(
            f"Resident memory over conversations of {len(distinct(messages, 0)):,} bytes, each cut and with its own key"
        )
        for n in range(1, CONVERSATIONS + 1):
            connection.request("POST", PATHS["chat"], distinct(messages, n), {"authorization": f"Bearer key-{n}"})
            assert b"Done." in connection.getresponse().read()
            if n % 1_000 == 0:
                print(f"{n:7,}{megabytes(pid, 'VmRSS'):6.0f} MB", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (latency, streams, conversations)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--headroom", help="its `headroom` program, installed apart from Foveal")
    parser.add_argument("--every", type=int, default=1, help="time only every Nth long conversation")
    args = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=upstream, args=[listener])
        process.start()
        try:
            for name in args.parts:
                parts[name](args, listener.getsockname()[1])
        finally:
            process.kill()


if __name__ == "__main__":
    main()
