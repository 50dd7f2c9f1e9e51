"""Foveal decides what an LLM agent sees on each call, and measures whether that was the right context."""

from importlib import import_module
from typing import TYPE_CHECKING

from foveal.errors import BudgetError, FovealError, InputError, StoreError

if TYPE_CHECKING:
    from foveal.connect.tally import Meter
    from foveal.connect.wrap import wrap
    from foveal.context import Context, Prepared
    from foveal.curate.account import Account, Explanation
    from foveal.curate.plan import Note, Plan, Rewrite
    from foveal.curate.settings import Pin, Shares, Tuning
    from foveal.curate.turn import Policy, Turn
    from foveal.meter.models import CachePrices
    from foveal.meter.tariffs import set_prices
    from foveal.sources.artifacts import Artifacts
    from foveal.sources.base import Source
    from foveal.sources.instructions import load_instructions
    from foveal.sources.knowledge import Knowledge
    from foveal.sources.memory import Memory
    from foveal.sources.skills import Skills
    from foveal.sources.tools import ToolIndex
    from foveal.traces.tracer import Tracer

# Imported on first use, so that a program pays only for the parts that it takes.
_HOMES = {
    "Account": "curate.account",
    "Artifacts": "sources.artifacts",
    "CachePrices": "meter.models",
    "Context": "context",
    "Explanation": "curate.account",
    "Knowledge": "sources.knowledge",
    "Memory": "sources.memory",
    "Meter": "connect.tally",
    "Note": "curate.plan",
    "Pin": "curate.settings",
    "Plan": "curate.plan",
    "Policy": "curate.turn",
    "Prepared": "context",
    "Rewrite": "curate.plan",
    "Shares": "curate.settings",
    "Skills": "sources.skills",
    "Source": "sources.base",
    "ToolIndex": "sources.tools",
    "Tracer": "traces.tracer",
    "Tuning": "curate.settings",
    "Turn": "curate.turn",
    "load_instructions": "sources.instructions",
    "set_prices": "meter.tariffs",
    "wrap": "connect.wrap",
}

__all__ = [
    "Account",
    "Artifacts",
    "BudgetError",
    "CachePrices",
    "Context",
    "Explanation",
    "FovealError",
    "InputError",
    "Knowledge",
    "Memory",
    "Meter",
    "Note",
    "Pin",
    "Plan",
    "Policy",
    "Prepared",
    "Rewrite",
    "Shares",
    "Skills",
    "Source",
    "StoreError",
    "ToolIndex",
    "Tracer",
    "Tuning",
    "Turn",
    "load_instructions",
    "set_prices",
    "wrap",
]

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'foveal' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"foveal.{_HOMES[name]}"), name)
        return globals()[name]
