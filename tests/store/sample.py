"""Writes a sample of what the installed release stores: `python -m tests.store.sample release-X`.

A sample is a dump of a store in which several conversations have been cut, and a digest of each request that the
release sent as they went on. An existing one is never replaced.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from foveal import Context, Memory
from tests.support.conversations import APIS, BINDING_MODELS, Talk

SAMPLES = Path(__file__).with_name("samples")
TIME = 1_800_000_000.0
PIN = "Never touch the billing tables."
TALKS = [*((api, BINDING_MODELS[api]) for api in APIS), ("chat", "local")]


def opened(store):
    memory = Memory(semantic=False, clock=lambda: TIME)
    memory.save("Use tabs.", "style", always=True)
    return Context(5_000, store, lambda: TIME, sources=[memory])


def begun(api, model):
    return Talk(api, f"Tidy up for {model}.", model=model).work(12)


def begin(context):
    """A cut with a pin and a note, and then a hidden exchange."""
    for api, model in TALKS:
        context.prepare(body := begun(api, model).body, pins=[PIN], api=api)
        hidden = Talk(api).use("recall", {"query": "x"}, "Hidden.").reply("Found.").items[1:]
        context.remember(body, hidden[-1:], json.loads(json.dumps(hidden).replace("call_1", "call_h")), api=api)


def go_on(context, pins=None):
    """The digest of each request: a retry, and then three more calls."""
    digests = []
    for api, model in TALKS:
        talk = begun(api, model)
        bodies = [talk.body, *(talk.reply("Found.").say("Ok.").body for _ in range(3))]
        sent = [context.prepare(body, pins=pins, api=api) for body in bodies]
        digests += [sha256(json.dumps(each).encode()).hexdigest()[:16] for each in sent]
    return digests


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        [(owner,)] = database.execute("PRAGMA application_id")
        return "\n".join([f"PRAGMA application_id = {owner};", *database.iterdump(), ""])


def main(name):
    with tempfile.TemporaryDirectory() as folder, opened(Path(folder, "state.db")) as context:
        begin(context)
        texts = {"sql": dump(Path(folder, "state.db")), "json": json.dumps(go_on(context, [PIN]), indent=1) + "\n"}
    for suffix, text in texts.items():
        with (SAMPLES / f"{name}.{suffix}").open("x", encoding="utf-8") as file:
            file.write(text)


if __name__ == "__main__":
    main(sys.argv[1])
