"""Whether the six promises hold, and time and memory stay flat for each byte, along one very long conversation."""

import json
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from hashlib import blake2b
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median

from benchmarks.run import BUDGET, Run
from foveal import Context
from foveal.meter.sizes import count_request
from foveal.wire.formats import read_request
from tests.support.conversations import APIS, Talk, accepted, text_of, without_markers

ROWS = 5
GAP = re.compile(r"\[Foveal removed \d+ earlier messages .* recall (h\d{9}\.\.h\d{9})")
USERS_GAP = re.compile(r"\[… \d+ user messages? not shown; recall ([h\d.]+)\]")


class Witness:
    """Raises on any broken promise. The checks that read the whole history are made once for each row of figures."""

    def __init__(self, talk, context):
        self.talk, self.context, self.last = talk, context, None
        self.said, self.results, self.digests = [], [], []

    def before(self):
        self.digests += map(digest, self.talk.items[len(self.digests) :])

    def check_call(self, prepared):
        account, sent, field = prepared.account, prepared.body, self.talk.field
        assert not account.fault
        assert count_request(read_request(sent)) <= account.tokens <= BUDGET, "fits"
        accepted(self.talk.api, sent)
        view = text_of(sent)
        assert all(words in view for words in [self.talk.items[0]["content"], *self.said[-10:]]), "keeps what was said"
        items = without_markers([*sent[field], None])[:-1]
        if self.last and not account.cut:
            assert (items[: len(self.last[0])], sent["tools"]) == self.last, "keeps the cache"
        self.last = items, sent["tools"]
        assert sum(account.regions.values()) == account.tokens, "explains itself"

    def check_history(self, body, prepared):
        """Returns how many of the user's messages are in view. The others must each have left a handle."""
        view = text_of(prepared.body)
        given_way = "\n".join(self.context.recall(body, handle=span) for span in USERS_GAP.findall(view))
        assert all(words in view or words in given_way for words in self.said), "keeps what was said"
        assert list(map(digest, self.talk.items)) == self.digests, "loses nothing"
        removed = "\n".join(self.context.recall(body, handle=span) for span in GAP.findall(view))
        explained = [entry for entry in self.context.explain(body).entries if entry.state != "added"]
        assert [entry.index for entry in explained] == list(range(len(self.talk.items))), "explains itself"
        shortened = [self.context.recall(body, handle=each.handle) for each in explained if each.state == "shortened"]
        assert all(text in removed or text in view or text in shortened for text in self.results[::7]), "loses nothing"
        return sum(words in view for words in self.said)


def digest(item):
    return blake2b(json.dumps(item).encode(), digest_size=8).digest()


def resident_megabytes():
    return int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1_024


def exchanges(recordings):
    """What the user said before each recorded reply, the reply, and its calls with their results. It never ends."""
    for recording in cycle(recordings):
        results = {result.call_id: result.text for message in recording.messages for result in message.results}
        said = []
        for message in recording.messages:
            if message.role == "user" and message.text.strip():
                said.append(message.text)
            elif message.role == "assistant" and (message.calls or message.text.strip()):
                uses = [(c.name, arguments_of(c), results.get(c.id) or "ok") for c in message.calls]
                # Copies, so that a second lap takes memory as new messages would.
                yield json.loads(json.dumps([said, message.text.strip(), uses]))
                said = []


def arguments_of(call):
    return json.loads(call.arguments) if call.arguments.startswith("{") else {"input": call.arguments}


def one_long_conversation(run, api, store):
    calls, recordings = 100 if run.quick else 5_000, run.recordings("conversations/*")
    talk, context, ms = Talk(api, "Work through the requests that follow."), Context(BUDGET, store), []
    witness = Witness(talk, context)
    context.prepare(talk.body)
    at_rest = resident_megabytes()
    for said, text, uses in exchanges(recordings):
        for words in said or ["Go on."] * (talk.items[-1].get("role") == "assistant"):
            talk.say(words)
            witness.said += [words] * (len(words) < 1_000 and not words.lstrip().startswith("<"))
        witness.before()
        body, began = talk.body, time.perf_counter()
        prepared = context.curate(body)
        ms.append(1_000 * (time.perf_counter() - began))
        witness.check_call(prepared)
        if len(ms) % (calls // ROWS) == 0:
            recent, grown = ms[-calls // 10 :], resident_megabytes() - at_rest
            megabytes = sum(len(json.dumps(item)) for item in talk.items) / 1e6
            in_view = f"{witness.check_history(body, prepared)} of {len(witness.said)}"
            print(
                f"{api:<10}{len(ms):>6,}{prepared.account.original_tokens:>11,}{megabytes:>6.1f}"
                f"{prepared.account.cuts:>6}{median(recent):>11.1f}{mean(recent):>9.1f}{mean(recent) / megabytes:>8.2f}"
                f"{grown:>10.0f}{grown / megabytes:>8.1f}{in_view:>13}"
            )
        if len(ms) == calls:
            return
        witness.results += [result for _, _, result in uses]
        talk.use_all(uses, text=text) if uses else talk.reply(text)


def main(run: Run) -> None:
    print(
        f"{'':<10}{'calls':>6}{'tokens':>11}{'MB':>6}{'cuts':>6}{'median ms':>11}{'mean ms':>9}{'per MB':>8}"
        f"{'grown MB':>10}{'per MB':>8}{'said in view':>13}"
    )
    for api in APIS:  # Each in a new process, so that memory starts from the same place.
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(one_long_conversation, run, api, Path(folder, "state.db")).result()


if __name__ == "__main__":
    main(Run.from_arguments())
