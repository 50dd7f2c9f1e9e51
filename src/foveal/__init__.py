"""Foveal decides what an LLM agent sees on each call, and measures whether that was the right context."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foveal.connect.tally import Meter as Meter
    from foveal.connect.wrap import wrap as wrap
    from foveal.context import Context as Context
    from foveal.context import Prepared as Prepared
    from foveal.curate.account import Account as Account
    from foveal.curate.account import Explanation as Explanation
    from foveal.curate.plan import Note as Note
    from foveal.curate.plan import Plan as Plan
    from foveal.curate.plan import Rewrite as Rewrite
    from foveal.curate.settings import Pin as Pin
    from foveal.curate.settings import Shares as Shares
    from foveal.curate.settings import Tuning as Tuning
    from foveal.curate.turn import Policy as Policy
    from foveal.curate.turn import Turn as Turn
    from foveal.errors import BudgetError as BudgetError
    from foveal.errors import FovealError as FovealError
    from foveal.errors import InputError as InputError
    from foveal.errors import StoreError as StoreError
    from foveal.meter.models import CachePrices as CachePrices
    from foveal.meter.tariffs import set_prices as set_prices
    from foveal.sources.artifacts import Artifacts as Artifacts
    from foveal.sources.base import Source as Source
    from foveal.sources.instructions import load_instructions as load_instructions
    from foveal.sources.knowledge import Knowledge as Knowledge
    from foveal.sources.memory import Memory as Memory
    from foveal.sources.skills import Skills as Skills
    from foveal.sources.tools import ToolIndex as ToolIndex
    from foveal.traces.tracer import Tracer as Tracer

# Imported on first use, so that a program pays only for the parts that it takes.
_EXPORTS = {
    "connect.tally": ["Meter"],
    "connect.wrap": ["wrap"],
    "context": ["Context", "Prepared"],
    "curate.account": ["Account", "Explanation"],
    "curate.plan": ["Note", "Plan", "Rewrite"],
    "curate.settings": ["Pin", "Shares", "Tuning"],
    "curate.turn": ["Policy", "Turn"],
    "errors": ["BudgetError", "FovealError", "InputError", "StoreError"],
    "meter.models": ["CachePrices"],
    "meter.tariffs": ["set_prices"],
    "sources.artifacts": ["Artifacts"],
    "sources.base": ["Source"],
    "sources.instructions": ["load_instructions"],
    "sources.knowledge": ["Knowledge"],
    "sources.memory": ["Memory"],
    "sources.skills": ["Skills"],
    "sources.tools": ["ToolIndex"],
    "traces.tracer": ["Tracer"],
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'foveal' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"foveal.{_HOMES[name]}"), name)
        return globals()[name]
