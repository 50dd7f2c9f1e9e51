"""Where traces go. A tracer calls these from one thread, with records that are already redacted."""

from typing import Protocol

from foveal.traces.records import Trace


class Exporter(Protocol):
    """Sends traces out of Foveal's reach, so their lifetime is the receiver's business."""

    def write(self, trace: Trace) -> None: ...

    def close(self) -> None: ...


class Sink(Exporter, Protocol):
    """Keeps traces."""

    def expire(self, before: float) -> None:
        """Erase the traces from before this time. It may keep those of the same day."""

    def forget(self, scope: str) -> None:
        """Erase the traces whose `scope` field is this digest."""
