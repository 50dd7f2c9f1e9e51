"""Recorded conversations as requests, and the time that a way of sending them adds."""

import json
import random
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate, islice
from statistics import median

from msgspec.structs import replace

from benchmarks.run import BUDGET, Run
from benchmarks.timing import Took, percentile
from foveal.logs.files import LogFile
from foveal.meter.sizes import count_message
from foveal.wire.formats import read_request, write_request

Send = Callable[[dict], Took]

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
MODELS = {"messages": "claude-sonnet-4-6", "chat": "gpt-5.5", "responses": "gpt-5.5"}
BUDGETS = {"whole": 900_000, "cut": BUDGET}
"""With the first, all of the history is forwarded. With the second, most of it is out of view."""
HEADERS = {"content-type": "application/json", "anthropic-version": "2023-06-01", "authorization": "Bearer made-up"}
TOOL = {"type": "function", "function": {"name": "run", "description": "Run.", "parameters": {"type": "object"}}}
SMALL, LARGE = range(20_000), range(90_000, 110_000)
_WARMING = range(80_000, LARGE.start)
"""These calls are sent but not timed, so that each timed call follows the one before it."""


def long_conversations(run: Run) -> Iterator[list[dict]]:
    """The messages of those that reach the large size, up to its top."""
    for path in run.files("conversations/*"):
        messages = json.loads(b"\n".join(LogFile(path)))["messages"]
        sizes = list(accumulate(map(count_message, read_request({"messages": messages}, "chat").messages)))
        if sizes[-1] > LARGE.start:
            yield messages[: bisect(sizes, LARGE.stop)]


def calls(messages: list[dict], api: str) -> Iterator[tuple[dict, int]]:
    """The small and the large requests of a conversation in one format, and the tokens of their histories."""
    request, tokens = read_request({"messages": messages, "tools": [TOOL]}, "chat"), 0
    for end, message in enumerate(request.messages):
        is_reply = end and message.role == "assistant" and request.messages[end - 1].role != "assistant"
        if is_reply and (tokens in SMALL or tokens >= _WARMING.start):
            body = write_request(replace(request, model=MODELS[api], messages=request.messages[:end]), api)
            yield body | ({"max_tokens": 1_000} if api == "messages" else {}), tokens
        tokens += count_message(message)


def distinct(messages: list[dict], n: int, **fields: object) -> bytes:
    """A conversation that shares no text with the others, so no cache can hold it once for all."""
    own = [
        {**each, "content": f"{n} {each['content']}"} if type(each.get("content")) is str else each for each in messages
    ]
    return json.dumps({"model": MODELS["chat"], "tools": [TOOL], "messages": own, **fields}).encode()


def time_added(run: Run, ways_for: Callable[[str], dict[str, Send]]) -> None:
    """Every call goes by each way in shuffled order. The time added is the difference from the way named "direct"."""
    conversations = list(islice(long_conversations(run), 0, 1 if run.quick else None, run.every))
    order, titles = random.Random(0), {SMALL: "under 20k", LARGE: "90k to 110k"}
    print(f"{f'ms added, in {len(conversations)} conversations':45}{'median':>8}{'p90':>8}{'CPU':>8}{'calls':>7}")
    for api in ["chat"] if run.quick else PATHS:
        ways = ways_for(api)
        added = {sizes: defaultdict(list) for sizes in titles}
        for body, tokens in (call for messages in conversations for call in calls(messages, api)):
            took = {name: ways[name](body) for name in order.sample(list(ways), len(ways))}
            direct = took.pop("direct")
            for sizes in (sizes for sizes in titles if tokens in sizes):
                for name, ours in took.items():
                    added[sizes][name].append((1e3 * (ours.wall - direct.wall), 1e3 * (ours.cpu - direct.cpu)))
        for sizes, by_name in added.items():
            for name, pairs in sorted(by_name.items()):
                wall, cpu = zip(*pairs, strict=True)
                figures = f"{median(wall):8.1f}{percentile(wall, 90):8.1f}{median(cpu):8.1f}{len(wall):7}"
                print(f"{api:11}{titles[sizes]:13}{name:21}{figures}")
