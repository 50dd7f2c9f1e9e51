"""The time of `Context.prepare`, beside other context managers, and along one very long conversation.

python -m benchmarks.prepare LOG_OR_FOLDER... [--budget N] [--peer MODULE:FACTORY]... [--calls N]

A peer is `factory(budget, clock)`, which returns a function from one Chat Completions body to another. Each call goes
to every contender in turn, so they share the machine's noise. Only calls with 50,000 tokens of history or more count.
"""

import argparse
import json
import resource
import tempfile
import time
from collections import defaultdict
from importlib import import_module
from itertools import accumulate, count
from pathlib import Path
from statistics import mean, median, quantiles

from foveal import Context
from foveal.logs.read import find_logs, read_log
from foveal.meter.sizes import count_message
from foveal.wire.formats import DIALECTS, read_request
from foveal.wire.model import Tool
from foveal.wire.rules import violations

CHAT = DIALECTS["chat"]
LONG_HISTORY = 50_000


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


def compare(recordings, factories, budget):
    times, now = defaultdict(list), [0.0]
    for recording in recordings:
        contenders = {name: factory(budget, lambda: now[0]) for name, factory in factories.items()}
        for now[0], size, body in calls_of(recording):
            for name, prepare in contenders.items():
                request = json.loads(json.dumps(body)) if name.endswith("parsed") else body
                began = time.perf_counter()
                prepare(request)
                if size >= LONG_HISTORY:
                    times[name].append(1_000 * (time.perf_counter() - began))
    print(f"{'ms':<28}{'median':>8}{'mean':>8}{'p99':>8}")
    for name, ms in times.items():
        print(f"{name:<28}{median(ms):>8.2f}{mean(ms):>8.2f}{quantiles(ms, n=100)[98]:>8.1f}")


def one_long_conversation(recordings, calls, budget, store):
    """The recordings joined end to end, as often as it takes. The first four promises are checked on the way."""
    context, history, last, ms = Context(budget, store), [], [], []
    tools = [CHAT.write_tool(Tool("run"))]
    exchanges = (
        json.loads(json.dumps(message).replace('id": "', f'id": "{lap}-'))
        for lap in count()
        for recording in recordings
        for message in [*calls_of(recording)][-1][2]["messages"]
        if message["role"] != "system"
    )
    print(f"\n{'calls':>7}{'tokens':>11}{'cuts':>6}{'median ms':>11}{'mean ms':>9}{'mean ms/MB':>12}{'peak MB':>9}")
    for message in exchanges:
        if message["role"] == "assistant":
            began = time.perf_counter()
            prepared = context.curate({"model": "gpt-4o", "messages": history, "tools": tools})
            ms.append(1_000 * (time.perf_counter() - began))
            account, sent = prepared.account, prepared.body["messages"]
            assert account.tokens <= budget
            assert not account.fault
            assert sent[0] == history[0]
            assert account.cut or sent[: len(last)] == last
            assert not (account.cut and violations(read_request(prepared.body)))
            last = sent
            if len(ms) % (calls // 5) == 0:
                recent, megabytes = ms[-calls // 10 :], len(json.dumps(history)) / 1e6
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1_024
                print(
                    f"{len(ms):>7,}{account.original_tokens:>11,}{account.cuts:>6}{median(recent):>11.1f}"
                    f"{mean(recent):>9.1f}{mean(recent) / megabytes:>12.2f}{peak:>9.0f}"
                )
            if len(ms) == calls:
                return
        history.append(message)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--budget", type=int, default=32_000)
    parser.add_argument("--peer", action="append", default=[], metavar="MODULE:FACTORY")
    parser.add_argument("--calls", type=int, default=0, help="time one conversation of this many calls instead")
    args = parser.parse_args()
    recordings = [recording for path in find_logs(args.paths) for recording in read_log(path)]
    with tempfile.TemporaryDirectory() as folder:
        stores = (Path(folder) / f"{number}.db" for number in count())
        if args.calls:
            return one_long_conversation(recordings, args.calls, args.budget, next(stores))

        def on_disk(budget, clock):
            return Context(budget, next(stores), clock).prepare

        def in_memory(budget, clock):
            return Context(budget, clock=clock).prepare

        peers = {name: getattr(import_module(name.partition(":")[0]), name.partition(":")[2]) for name in args.peer}
        ours = {"in memory": in_memory, "SQLite": on_disk, "SQLite, freshly parsed": on_disk}
        return compare(recordings, ours | peers, args.budget)


if __name__ == "__main__":
    main()
