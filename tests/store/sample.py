"""Writes the sample of the current format of decisions: `python -m tests.store.sample`.

The sample is a dump of a store, with one request and what was sent for it. An existing one is never replaced.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from foveal.context import Context
from foveal.store.decisions import DECISIONS
from tests.connect.harness import body_for, file_text

SAMPLES = Path(__file__).with_name("samples")
TIME = 1_800_000_000.0
PIN = "Never touch the billing tables."


def said(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def exchange(call_id, tool, arguments, result):
    return [
        said({"type": "tool_use", "id": call_id, "name": tool, "input": arguments}),
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
    ]


def converse(context):
    """Runs to a cut, then adds a hidden exchange and an oversized result. Returns the last request."""
    body = body_for("messages", [{"role": "user", "content": "Read every file, then the café's log."}])
    while not context.curate(body, pins=[PIN]).account.cut:
        name = f"f{len(body['messages'])}"
        body["messages"] += exchange(f"toolu_{name}", "read", {"path": f"{name}.py"}, file_text(f"{name}.py", 20))
    shown, result = exchange("toolu_log", "read", {"path": "log.py"}, file_text("log.py", 200))
    hidden = exchange("toolu_hidden", "recall", {"query": "value_f1_7"}, context.recall(body, "value_f1_7")[:200])
    context.remember(body, [shown], [*hidden, shown])
    body["messages"] += [shown, result]
    return body


def dump(path):
    """Values are JSON, and are written as text so that a person can read them."""
    with closing(sqlite3.connect(path)) as database:
        [(owner,)] = database.execute("PRAGMA application_id")
        lines = [line for line in database.iterdump() if not line.startswith('INSERT INTO "decisions"')]
        rows = database.execute("SELECT quote(scope), quote(key), written, quote(CAST(value AS TEXT)) FROM decisions")
        lines += [f"INSERT INTO decisions VALUES ({a}, {b}, {c:.0f}, CAST({d} AS BLOB));" for a, b, c, d in rows]
    return "\n".join([f"PRAGMA application_id = {owner};", *lines, ""])


def main():
    with tempfile.TemporaryDirectory() as folder, Context(3_000, Path(folder, "state.db"), lambda: TIME) as context:
        request = converse(context)
        call = json.dumps({"request": request, "sent": context.prepare(request)}, indent=1) + "\n"
        for suffix, text in {"sql": dump(Path(folder, "state.db")), "json": call}.items():
            with (SAMPLES / f"decisions-{len(DECISIONS.migrations)}.{suffix}").open("x", encoding="utf-8") as file:
                file.write(text)


if __name__ == "__main__":
    main()
