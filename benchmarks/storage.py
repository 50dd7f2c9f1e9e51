"""The time of `prepare` on each store, call by call and side by side.

It starts its own PostgreSQL on a Unix socket, with fsync on. Each database first gets 100,000 rows of other
conversations in the same scope. At the end it times erasing a small scope from among them, and expiring them all.
"""

import secrets
import shutil
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks.run import BUDGET, Run, skip
from benchmarks.timing import percentile, time_call
from foveal.context import Context
from foveal.measure.replay.views import Requests
from foveal.store.decisions import open_store
from tests.support.postgres import Postgres


def requests(recordings):
    for recording in recordings:
        made = Requests(recording)
        yield from ((made.body(call), recording.api) for call in recording.calls if made.has_prompt(call))


def main(run: Run) -> None:
    with ExitStack() as stack:
        places = {"memory": None, "SQLite": Path(stack.enter_context(tempfile.TemporaryDirectory()), "state.db")}
        if shutil.which("initdb"):
            places["PostgreSQL"] = stack.enter_context(Postgres(fsync=True)).emptied()
        else:
            skip("PostgreSQL", "initdb is not on PATH")
        stores = {name: stack.enter_context(closing(open_store(place))) for name, place in places.items()}
        others = {secrets.token_hex(12): secrets.token_bytes(300) for _ in range(1_000 if run.quick else 100_000)}
        for store in stores.values():
            store.keep("", others, time.time())
        contexts = {name: Context(BUDGET, store) for name, store in stores.items()}
        warm_up, times, cpu = Context(BUDGET), {name: [] for name in stores}, {name: [] for name in stores}
        for body, api in requests(run.recordings("logs/claude-code*", "logs/codex*")):
            warm_up.prepare(body, api=api)  # So that no store pays alone for caches that the process shares.
            for name, context in contexts.items():
                took = time_call(context.prepare, body, api=api)
                times[name].append(1_000 * took.wall)
                cpu[name].append(1_000 * took.cpu)
        print(f"{'store':<12} calls  median ms  p95 ms  CPU ms  forget s  expire s")
        for name, store in stores.items():
            store.keep("small", {"key": b"value"}, time.time())
            forget, expire = time_call(store.forget, "small").wall, time_call(store.expire, time.time() + 1).wall
            middle, slow = median(times[name]), percentile(times[name], 95)
            print(f"{name:<12}{len(times[name]):6}{middle:11.2f}{slow:8.2f}{median(cpu[name]):8.2f}", end="")
            print(f"{forget:10.2f}{expire:10.2f}")


if __name__ == "__main__":
    main(Run.from_arguments())
