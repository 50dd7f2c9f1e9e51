"""What Foveal would have sent in a recorded conversation, and what that would have cost.

    recording ── views, sketch ──> sizes and times ──┬── replayer (the real engine) ──┬── simulation ──> advice
                                                     └── estimates (sizes alone) ─────┘    (the bill)

`values` holds what goes in and what comes out.
"""

from typing import TYPE_CHECKING

from foveal.measure.replay.values import Setup

__all__ = ["Replayer", "Setup"]

if TYPE_CHECKING:
    from foveal.measure.replay.replayer import Replayer
else:

    def __getattr__(name: str) -> object:
        """The engine is slow to import, and an estimate does without it."""
        if name != "Replayer":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from foveal.measure.replay.replayer import Replayer

        return Replayer
