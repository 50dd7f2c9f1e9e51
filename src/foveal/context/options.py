"""A context's settings, checked once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from foveal.curate.policies import Baseline
from foveal.curate.settings import Pin, Shares, Tuning, budget_among
from foveal.curate.turn import Policy, Summariser
from foveal.errors import InputError
from foveal.lazy import cached_property
from foveal.meter.models import CachePrices
from foveal.signals.actions import Effect
from foveal.sources.base import Erasable, OwnTool, Source


@dataclass(frozen=True)
class Options:
    budget: int | None
    window: int | None
    policy: Policy
    summarise: Summariser | None
    sources: Sequence[Source]
    defer_tools: bool
    shares: Shares
    tuning: Tuning
    caps: bool
    strict: bool
    cache: CachePrices | None
    effects: Mapping[str, Effect]
    alternate: bool | None
    pins: tuple[Pin, ...]
    budgets: Mapping[str, int]

    def __post_init__(self) -> None:
        if not isinstance(self.budgets, Mapping) or not all(isinstance(model, str) for model in self.budgets):
            raise InputError(f"budgets must map models' names to tokens, but is {self.budgets!r}.")
        by_model = [(f"The budget for {model}", tokens) for model, tokens in self.budgets.items()]
        for name, tokens in (("budget", self.budget), ("window", self.window), *by_model):
            if tokens is not None and (type(tokens) is not int or tokens < 1):
                raise InputError(f"{name} must be a whole number of tokens above zero, but is {tokens!r}.")
        if not isinstance(self.alternate, bool | None):
            raise InputError(f"alternate must be True, False or None, but is {self.alternate!r}.")
        if not isinstance(self.effects, Mapping):
            raise InputError(f"effects must map tool names to 'reads' or 'changes', but is {self.effects!r}.")
        for tool, effect in self.effects.items():
            if not isinstance(tool, str) or effect not in ("reads", "changes"):
                raise InputError(f"effects must map tool names to 'reads' or 'changes', but has {tool!r}: {effect!r}.")
        if self.summarise is None and isinstance(self.policy, Baseline) and self.policy.needs_model:
            raise InputError("This policy needs a model. Pass summarise=, a function from a prompt to its reply.")

    def budget_for(self, model: str) -> int | None:
        return budget_among(self.budgets, model) or self.budget

    def with_pins(self, own: tuple[Pin, ...]) -> tuple[Pin, ...]:
        return tuple(dict.fromkeys(self.pins + own))

    @cached_property
    def is_baseline(self) -> bool:
        return isinstance(self.policy, Baseline)

    def without_erased(self, text: str, scope: str) -> str:
        """The text, less each line that quotes a note which no source holds any longer."""
        found = [source.erased(text, scope) for source in self.erasable]
        gone = set.intersection(*found) if found else None
        return "\n".join(line for line in text.split("\n") if line not in gone) if gone else text

    @cached_property
    def erasable(self) -> list[Erasable]:
        return [source for source in self.sources if isinstance(source, Erasable)]

    @cached_property
    def source_tools(self) -> dict[str, OwnTool]:
        return {tool.definition.name: tool for source in self.sources for tool in source.tools()}
