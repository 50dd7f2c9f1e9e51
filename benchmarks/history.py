"""Whether time and memory stay flat, for each byte of history, along one very long conversation."""

import json
import resource
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import mean, median

from benchmarks.prepare import CHAT, calls_of
from benchmarks.run import BUDGET, Run
from foveal import Context
from foveal.wire.formats import read_request
from foveal.wire.model import Tool
from foveal.wire.rules import violations


def one_long_conversation(recordings, calls, store):
    """The recordings joined end to end, as often as it takes. The first four promises are checked on the way."""
    context, history, last, ms = Context(BUDGET, store), [], [], []
    tools = [CHAT.write_tool(Tool("run"))]
    exchanges = (
        json.loads(json.dumps(message).replace('id": "', f'id": "{lap}-'))
        for lap in count()
        for recording in recordings
        for message in [*calls_of(recording)][-1][2]["messages"]
        if message["role"] != "system"
    )
    print(f"{'calls':>7}{'tokens':>11}{'cuts':>6}{'median ms':>11}{'mean ms':>9}{'mean ms/MB':>12}{'peak MB':>9}")
    for message in exchanges:
        if message["role"] == "assistant":
            began = time.perf_counter()
            prepared = context.curate({"model": "gpt-4o", "messages": history, "tools": tools})
            ms.append(1_000 * (time.perf_counter() - began))
            account, sent = prepared.account, prepared.body["messages"]
            assert account.tokens <= BUDGET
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


def main(run: Run) -> None:
    with tempfile.TemporaryDirectory() as folder:
        one_long_conversation(run.recordings("conversations/*"), 200 if run.quick else 5_000, Path(folder, "state.db"))


if __name__ == "__main__":
    main(Run.from_arguments())
