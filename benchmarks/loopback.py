"""An upstream that answers at once, and proxies in front of it, each in a process of its own. Linux only."""

import asyncio
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from benchmarks import timing
from benchmarks.peers import OFFLINE

WORDS = 50
"""In a streamed reply."""


class Server(NamedTuple):
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        return time.clock_gettime((~self.pid << 3) | 2)  # Linux's clock id for the CPU time of another process.

    def megabytes(self, field: str) -> float:
        return timing.megabytes(self.pid, field)


@contextmanager
def upstream(streams: int = 1) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=_answer_on, args=[listener, streams])
        process.start()
        try:
            yield Server(listener.getsockname()[1], process.pid)
        finally:
            process.kill()


def foveal_proxy(behind: Server, budget: int) -> AbstractContextManager[Server]:
    return _proxy([sys.executable, "-m", "foveal", "serve", "--upstream", behind.url, "--budget", str(budget)])


def headroom_proxy(behind: Server, program: Path) -> AbstractContextManager[Server]:
    command = [str(program), "proxy", "--anthropic-api-url", behind.url, "--openai-api-url", behind.url]
    command += ["--no-rate-limit", "--no-subscription-tracking"]
    return _proxy(command, **OFFLINE, TIKTOKEN_CACHE_DIR=os.environ.get("TIKTOKEN_CACHE_DIR", ""))


@contextmanager
def _proxy(command: list[str], **environment: str) -> Iterator[Server]:
    """It runs as a new user, with its default settings."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": {"HOME": home, **environment}}
        process = subprocess.Popen([*command, "--port", str(port)], cwd=home, **options)
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            else:
                sys.exit(f"{' '.join(command)} did not start.")
            yield Server(port, process.pid)
        finally:
            process.kill()
            process.wait()


def _answer_on(listener: socket.socket, streams: int) -> None:
    """Answers with a fixed reply. A stream is held open until all the others have begun."""
    everyone = asyncio.Barrier(streams)

    async def answer(request: web.Request) -> web.StreamResponse:
        tokens = len(await request.read()) // 4
        if "x-hold" in request.headers:
            await (stream := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
            for n in range(WORDS):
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
