"""Along one very long conversation: whether time and memory stay flat for each byte, and the six promises hold.

The two are separate runs, since the checks take more time and memory than what they check.
"""

import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median

from benchmarks import timing
from benchmarks.promises import Witness
from benchmarks.run import BUDGET, Run
from foveal import Context
from tests.support.conversations import APIS, Talk

STAGES = 5


def grow(talk, recordings):
    """Adds the recordings end to end, for ever. Pauses before each call, with what the user has just said."""
    for recording in cycle(recordings):
        results = {result.call_id: result.text for message in recording.messages for result in message.results}
        said = []
        for message in recording.messages:
            if message.role == "user" and message.text.strip():
                said.append(message.text)
            elif message.role == "assistant" and (message.calls or message.text.strip()):
                uses = [(call.name, arguments_of(call), results.get(call.id) or "ok") for call in message.calls]
                said = said or ["Go on."] * (talk.items[-1].get("role") == "assistant")
                # Copies, which take memory as new messages would.
                said, text, uses = json.loads(json.dumps([said, message.text.strip(), uses]))
                for words in said:
                    talk.say(words)
                yield said
                talk.use_all(uses, text=text) if uses else talk.reply(text)
                said = []


def arguments_of(call):
    return json.loads(call.arguments) if call.arguments.startswith("{") else {"input": call.arguments}


def measure(talk, context, steps, calls):
    context.prepare(talk.body)
    at_rest = timing.megabytes(os.getpid(), "VmRSS")
    for stage in range(1, STAGES + 1):
        ms = []
        for _ in islice(steps, calls // STAGES):
            body, began = talk.body, time.perf_counter()
            account = context.curate(body).account
            ms.append(1_000 * (time.perf_counter() - began))
        recent, grown = ms[len(ms) // 2 :], timing.megabytes(os.getpid(), "VmRSS") - at_rest
        megabytes = sum(len(json.dumps(item)) for item in talk.items) / 1e6
        print(
            f"{talk.api:<10}{stage * len(ms):>6,}{account.original_tokens:>11,}{megabytes:>6.1f}{account.cuts:>6}"
            f"{median(recent):>11.1f}{mean(recent):>9.1f}{mean(recent) / megabytes:>8.2f}"
            f"{grown:>10.0f}{grown / megabytes:>8.1f}"
        )


def check(talk, context, steps, calls):
    witness = Witness(talk, context, BUDGET)
    for _ in range(STAGES):
        for said in islice(steps, calls // STAGES):
            witness.check_call(said)
        in_view = witness.check_history()
    print(f"{talk.api}: six promises kept. {in_view} of the user's {len(witness.said)} short messages end in view.")


def follow(work, run, api):
    with tempfile.TemporaryDirectory() as folder, Context(BUDGET, Path(folder, "state.db")) as context:
        talk = Talk(api, "Work through the requests that follow.")
        work(talk, context, grow(talk, run.recordings("conversations/*")), 100 if run.quick else 5_000)


def main(run: Run) -> None:
    print(
        f"{'':<10}{'calls':>6}{'tokens':>11}{'MB':>6}{'cuts':>6}{'median ms':>11}{'mean ms':>9}{'per MB':>8}"
        f"{'grown MB':>10}{'per MB':>8}"
    )
    # Each in a new process, so that memory starts from the same place.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for work, api in ((work, api) for work in (measure, check) for api in APIS):
            processes.submit(follow, work, run, api).result()


if __name__ == "__main__":
    main(Run.from_arguments())
