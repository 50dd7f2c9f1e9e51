"""The time of `Context.prepare`, beside other context managers.

Each call goes to every contender in turn, so they share the machine's noise. "Sent" is the median size of the messages
that a contender returns, as JSON, since speed is easy for one that cuts nothing.
"""

import json
import tempfile
import time
from collections import defaultdict
from itertools import accumulate, count
from pathlib import Path
from statistics import mean, median

from benchmarks.peers import installed
from benchmarks.run import BUDGET, Run
from benchmarks.timing import percentile
from foveal import Context
from foveal.meter.sizes import count_message
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Tool

CHAT = DIALECTS["chat"]
HISTORIES = {"under 20k tokens": range(20_000), "50k tokens or more": range(50_000, 10**9)}


def calls_of(recording):
    """The time, the size of the history and the Chat Completions body of each call."""
    items = [CHAT.write_message(message) for message in recording.messages]
    ends, sizes = [0, *accumulate(map(len, items))], [0, *accumulate(map(count_message, recording.messages))]
    messages = [item for each in items for item in each]
    names = sorted({call.name for message in recording.messages for call in message.calls})
    tools = [CHAT.write_tool(Tool(name)) for name in names]
    for call in recording.calls:
        body = {"model": "gpt-4o", "messages": messages[: ends[call.prompt_end]], "tools": tools}
        yield call.time or 0, sizes[call.prompt_end], body


def compare(recordings, factories):
    figures, now = {title: defaultdict(list) for title in HISTORIES}, [0.0]
    for recording in recordings:
        contenders = {name: factory(BUDGET, lambda: now[0]) for name, factory in factories.items()}
        for now[0], size, body in calls_of(recording):
            for name, prepare in contenders.items():
                request = json.loads(json.dumps(body)) if name.endswith("parsed") else body
                began = time.perf_counter()
                sent = prepare(request)
                took = time.perf_counter() - began
                for title in (title for title, sizes in HISTORIES.items() if size in sizes):
                    figures[title][name].append((1e3 * took, len(json.dumps(sent["messages"])) / 1e3))
    for title, by_name in figures.items():
        print(f"{f'ms, {title}':<32}{'median':>8}{'mean':>8}{'p99':>8}{'sent kB':>9}{'calls':>7}")
        for name, pairs in by_name.items():
            ms, sent = zip(*pairs, strict=True)
            print(
                f"  {name:<30}{median(ms):8.2f}{mean(ms):8.2f}{percentile(ms, 99):8.1f}{median(sent):9.0f}{len(ms):7}"
            )


def main(run: Run) -> None:
    with tempfile.TemporaryDirectory() as folder:
        stores = (Path(folder) / f"{number}.db" for number in count())

        def on_disk(budget, clock):
            return Context(budget, next(stores), clock).prepare

        def in_memory(budget, clock):
            return Context(budget, clock=clock).prepare

        ours = {"Foveal": in_memory, "Foveal, SQLite": on_disk, "Foveal, SQLite, freshly parsed": on_disk}
        compare(run.recordings("conversations/*"), ours | installed(run.peers))


if __name__ == "__main__":
    main(Run.from_arguments())
