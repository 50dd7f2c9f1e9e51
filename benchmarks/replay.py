"""How long a replay takes, and how much of that is the replay's own scoring rather than the policy.

python benchmarks/replay.py LOG_OR_FOLDER... --budget 32000
"""

import argparse
import time

from foveal.context import Context
from foveal.curate.policies import NEED_A_MODEL, POLICIES
from foveal.logs.read import find_logs, read_log
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay_views import Requests


def prepare_alone(replayer, policy, budget):
    requests, now = Requests(replayer.recording), 0.0
    context = Context(budget, clock=lambda: now, policy=policy, window=10**9)
    for call in replayer.calls:
        now = call.time or now
        context.prepare(requests.body(call), api=replayer.recording.api)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--budget", type=int, default=32_000)
    args = parser.parse_args()
    start = time.process_time()
    replayers = [Replayer(recording) for path in find_logs(args.paths) for recording in read_log(path)]
    calls = sum(len(replayer.calls) for replayer in replayers)
    print(f"{calls:,} calls, read, counted and labelled in {time.process_time() - start:.2f} s of CPU")
    for policy in (name for name in POLICIES if name not in NEED_A_MODEL):
        start = time.process_time()
        for replayer in replayers:
            replayer.run(policy, Setup(args.budget))
        middle = time.process_time()
        for replayer in replayers:
            prepare_alone(replayer, policy, args.budget)
        whole, alone = (1_000 * spent / calls for spent in (middle - start, time.process_time() - middle))
        print(f"{policy:<8} {whole:.2f} ms a call, against {alone:.2f} ms for prepare alone")


if __name__ == "__main__":
    main()
