"""Traces in a database, so that those of several machines are in one place. A row holds one line of a trace file."""

import secrets

from foveal.store.database import Schema, delete_older, erase_scope
from foveal.store.location import Location, open_database
from foveal.traces.records import Trace, to_line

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
        row = trace.scope, secrets.token_hex(8), self._database.clock.later(trace.time), to_line(trace)
        self._database.execute("INSERT INTO traces VALUES (?, ?, ?, ?)", row)

    def expire(self, before: float) -> None:
        delete_older(self._database, "traces", "time", before)

    def forget(self, scope: str) -> None:
        erase_scope(self._database, "traces", scope)

    def close(self) -> None:
        self._database.close()
