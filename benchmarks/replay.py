"""How long `foveal replay` takes as a user runs it, and what it finds, on the recorded conversations."""

import sys
import time

from benchmarks.run import Run
from benchmarks.timing import time_command
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay.values import Score

LOGS = "conversations/*"


def main(run: Run) -> None:
    for flags in ([], ["--policy=foveal"]):
        command = [sys.executable, "-m", "foveal", "replay", *run.sample(LOGS), *flags]
        wall, cpu, memory = time_command(command, 1 if run.quick else 3)
        print(f"{' '.join(['replay', *flags]):24}{wall:6.2f} s, {cpu:.2f} s of CPU, peak {memory:.0f} MB")
    replayers = [Replayer(recording) for recording in run.recordings(LOGS)]
    alone = [each.run("full").score for each in replayers]
    print(f"{'':24}{'bill':>6}{'worst':>7}{'summaries':>11}{'extra calls':>13}{'µs a call':>11}")
    setups = {"default": Setup(), "kept warm": Setup(keep_warm=True), "no summary": Setup(summary=False)}
    for name, setup in setups.items():
        for way, method in {"engine": Replayer.run, "sizes": Replayer.estimate}.items():
            start = time.process_time()
            scores = [method(each, "foveal", setup).score for each in replayers]
            spent, total = time.process_time() - start, sum(scores, Score())
            bill, worst = total.against(sum(alone, Score())), max(map(Score.against, scores, alone))
            counts = f"{total.summaries:11}{total.extra_calls:13}{1e6 * spent / total.calls:11.0f}"
            print(f"{f'{name}, {way}':24}{bill:6.3f}{worst:7.3f}{counts}")


if __name__ == "__main__":
    main(Run.from_arguments())
