"""Policies and summarisers, as a measurement takes them."""

import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path

from foveal.curate.policies import NEED_A_MODEL, policy_named
from foveal.curate.turn import Policy, Summariser
from foveal.errors import InputError
from foveal.measure.replay.values import BASELINE


def runnable(wanted: Iterable[str], *, has_model: bool) -> tuple[list[str], tuple[str, ...]]:
    """The policies to run, the baseline first, and those that are left out for want of a model."""
    names = dict.fromkeys((BASELINE, *wanted))
    waiting = tuple(name for name in NEED_A_MODEL if name in names and not has_model)
    return [name for name in names if name not in waiting], waiting


def find_policy(name: str) -> Policy:
    """A built-in policy, or `module:function`. The module may also be in the working folder."""
    if ":" not in name:
        return policy_named(name)
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that no file here can stand in for an installed module.
    try:
        policy: Policy = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"Cannot load the policy {name}. {type(error).__name__}: {error}") from None
    if not callable(policy):
        raise InputError(f"{name} is not a function. A policy takes a Turn and returns a Plan.")
    return policy


class WatchedSummariser:
    """A summariser that keeps its failure. The engine carries on without a summary, which must not be scored as one."""

    def __init__(self, summarise: Summariser) -> None:
        self._summarise = summarise
        self._failure: Exception | None = None

    def __call__(self, prompt: str) -> str:
        try:
            return self._summarise(prompt)
        except Exception as error:
            self._failure = self._failure or error
            raise

    def check(self) -> None:
        if self._failure:
            raise self._failure
