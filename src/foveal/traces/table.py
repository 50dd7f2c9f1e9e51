"""Traces in a database, so that those of several machines are in one place. A row holds one line of a trace file."""

import json
import secrets

from foveal.store.database import Schema, delete_in_batches
from foveal.store.location import Location, open_database
from foveal.traces.records import Trace, to_json

TRACES = Schema(
    "traces",
    [
        [
            """CREATE TABLE traces (
                scope TEXT NOT NULL, key TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, record TEXT NOT NULL,
                PRIMARY KEY (scope, key))""",
            "CREATE INDEX traces_by_age ON traces (time)",
        ]
    ],
)


class TraceTable:
    def __init__(self, location: Location) -> None:
        self._database = open_database(location, TRACES)

    def write(self, trace: Trace) -> None:
        record, time = json.dumps(to_json(trace), separators=(",", ":")), self._database.clock.later(trace.time)
        self._database.execute(
            "INSERT INTO traces VALUES (?, ?, ?, ?)", (trace.scope, secrets.token_hex(8), time, record)
        )

    def expire(self, before: float) -> None:
        delete_in_batches(self._database, "traces", "time < ?", self._database.clock.earlier(before))

    def forget(self, scope: str) -> None:
        delete_in_batches(self._database, "traces", "scope = ?", scope)
        self._database.scrub()

    def close(self) -> None:
        self._database.close()
