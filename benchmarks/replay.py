"""How long `foveal replay` takes, and how much of that is its own scoring rather than the policy."""

import sys
import time

from benchmarks.run import BUDGET, Run
from benchmarks.timing import time_command
from foveal.context import Context
from foveal.curate.policies import NEED_A_MODEL, POLICIES
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay_views import Requests

LOGS = ("logs/claude-code*", "logs/codex*")


def prepare_alone(replayer, policy):
    requests, now = Requests(replayer.recording), 0.0
    context = Context(BUDGET, clock=lambda: now, policy=policy, window=10**9)
    for call in replayer.calls:
        now = call.time or now
        context.prepare(requests.body(call), api=replayer.recording.api)


def main(run: Run) -> None:
    paths = run.sample(*LOGS)
    for title, inputs in {"the example": ["--example"], f"logs ({len(paths)})": [*paths, f"--budget={BUDGET}"]}.items():
        took = time_command([sys.executable, "-m", "foveal", "replay", *inputs], runs=1)
        print(f"The command on {title}: {took.wall:.2f} s, {took.cpu:.2f} s of CPU, peak {took.megabytes:.0f} MB")
    start = time.process_time()
    replayers = [Replayer(recording) for recording in run.recordings(*LOGS)]
    calls = sum(len(replayer.calls) for replayer in replayers)
    print(f"{calls:,} calls, read, counted and labelled in {time.process_time() - start:.2f} s of CPU")
    for policy in (name for name in POLICIES if name not in NEED_A_MODEL):
        start = time.process_time()
        for replayer in replayers:
            replayer.run(policy, Setup(BUDGET))
        middle = time.process_time()
        for replayer in replayers:
            prepare_alone(replayer, policy)
        whole, alone = (1_000 * spent / calls for spent in (middle - start, time.process_time() - middle))
        print(f"{policy:<8} {whole:.2f} ms a call, against {alone:.2f} ms for prepare alone")


if __name__ == "__main__":
    main(Run.from_arguments())
