"""The time of `prepare` on each store, call by call and side by side.

python -m benchmarks.storage LOG_OR_FOLDER... [--rows N]

It starts its own PostgreSQL on a Unix socket, with fsync on. Each database first gets `--rows` rows of other
conversations in the same scope. At the end it times erasing a small scope from among them, and expiring them all.
"""

import argparse
import secrets
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median, quantiles

from foveal.context import Context
from foveal.logs.read import find_logs, read_log
from foveal.measure.replay_views import Requests
from foveal.store.location import open_store
from tests.support.postgres import Postgres

BUDGET = 32_000


def seconds(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def requests(paths):
    for path in find_logs(paths):
        for recording in read_log(path):
            made = Requests(recording)
            yield from ((made.body(call), recording.api) for call in recording.calls if made.has_prompt(call))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--rows", type=int, default=100_000)
    args = parser.parse_args()
    with ExitStack() as stack:
        folder, server = stack.enter_context(tempfile.TemporaryDirectory()), stack.enter_context(Postgres(fsync=True))
        places = {"memory": None, "SQLite": Path(folder, "state.db"), "PostgreSQL": server.emptied()}
        stores = {name: stack.enter_context(closing(open_store(place))) for name, place in places.items()}
        others = {secrets.token_hex(12): secrets.token_bytes(300) for _ in range(args.rows)}
        for store in stores.values():
            store.keep("", others, time.time())
        contexts = {name: Context(BUDGET, store) for name, store in stores.items()}
        warm_up, times, cpu = Context(BUDGET), {name: [] for name in stores}, {name: [] for name in stores}
        for body, api in requests(args.paths):
            warm_up.prepare(body, api=api)  # So that no store pays alone for caches that the process shares.
            for name, context in contexts.items():
                began = time.process_time()
                times[name].append(1_000 * seconds(context.prepare, body, api=api))
                cpu[name].append(1_000 * (time.process_time() - began))
        print(f"{'store':<12} calls  median ms  p95 ms  CPU ms  forget s  expire s")
        for name, store in stores.items():
            store.keep("small", {"key": b"value"}, time.time())
            forget, expire = seconds(store.forget, "small"), seconds(store.expire, time.time() + 1)
            middle, slow = median(times[name]), quantiles(times[name], n=20)[-1]
            print(f"{name:<12}{len(times[name]):6}{middle:11.2f}{slow:8.2f}{median(cpu[name]):8.2f}", end="")
            print(f"{forget:10.2f}{expire:10.2f}")


if __name__ == "__main__":
    main()
