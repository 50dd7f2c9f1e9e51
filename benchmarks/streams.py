"""The proxy's peak memory with many streams open at once, each a different history of 100,000 tokens."""

import asyncio

import aiohttp

from benchmarks.loopback import WORDS, foveal_proxy, upstream
from benchmarks.run import Run
from benchmarks.traffic import BUDGETS, HEADERS, PATHS, calls, distinct, long_conversations


async def listen_together(url: str, messages: list[dict], streams: int) -> None:
    async def listen(n: int) -> None:
        content = distinct(messages, n, stream=True)
        async with session.post(url, data=content, headers={**HEADERS, "x-hold": "1"}) as reply:
            assert (await reply.read()).count(b"word") == WORDS

    unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
    async with aiohttp.ClientSession(**unlimited) as session:
        await asyncio.gather(*map(listen, range(streams)))


def main(run: Run) -> None:
    streams = 5 if run.quick else 200
    requests = (call for messages in long_conversations(run) for call in calls(messages, "chat"))
    body = next(body for body, tokens in requests if tokens >= 100_000)
    for name, budget in BUDGETS.items():
        with upstream(streams) as behind, foveal_proxy(behind, budget) as proxy:
            asyncio.run(listen_together(proxy.url + PATHS["chat"], body["messages"], streams))
            peak, cpu = proxy.megabytes("VmHWM"), proxy.cpu_seconds()
            print(f"{streams} streams of 100k tokens, open at once, {name}: peak {peak:.0f} MB, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main(Run.from_arguments())
