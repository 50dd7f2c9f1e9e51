"""What tests need from outside the repository: programs, downloaded models and the public data.

A test that needs any of it is marked `outside`, and a plain `pytest` leaves it out. When the thing is absent the test
skips, except in CI, where it fails.
"""

import functools
import importlib.util
import inspect
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import NoReturn

import pytest

from foveal.sources import embedding

DATA = Path(os.environ.get("FOVEAL_TEST_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")
UNMARKED = "This test needs something from outside. Give it, or this case of it, `pytest.mark.outside`."
allowed = True  # False during a test that is not marked.


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared_data(pattern: str) -> list[Path]:
    """The public data files that match a glob. Call it inside a test or fixture."""
    assert allowed, UNMARKED
    return sorted(DATA.glob(pattern)) or unavailable(f"no {pattern} in the public test data; set FOVEAL_TEST_DATA")


def program(name: str) -> str:
    assert allowed, UNMARKED
    return shutil.which(name) or unavailable(f"{name} is not on PATH")


def embedding_model() -> Callable[[str], bytes]:
    """Loaded once in a run."""
    assert allowed, UNMARKED
    return unavailable(model) if isinstance(model := embedding._model(), str) else model


def claude_code() -> str:
    """The Claude Code that comes inside claude-agent-sdk."""
    sdk = importlib.util.find_spec("claude_agent_sdk") or unavailable("claude-agent-sdk is not installed")
    return program(str(Path(sdk.origin).with_name("_bundled") / "claude"))


def needs_outside(test: pytest.Function) -> bool:
    """Whether the test or one of its fixtures leads to `unavailable`, through any helpers under tests/."""
    fixtures = [definitions[-1].func for definitions in test._fixtureinfo.name2fixturedefs.values()]
    return any(map(_leads_outside, (test.function, *fixtures)))


@functools.cache
def _leads_outside(function: object) -> bool:
    found = [function]
    for each in found:
        found += [helper for helper in _helpers_of(each) if helper not in found]
    return unavailable in found


@functools.cache
def _helpers_of(helper: object) -> set[object]:
    """The functions and classes under tests/ that a function names, or that a class holds."""
    if inspect.isclass(helper):
        named = [*vars(helper).values(), *helper.__bases__]
    else:
        function = inspect.unwrap(helper)
        named = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    helpers = (each for each in named if inspect.isclass(each) or inspect.isfunction(each))
    return {each for each in helpers if (each.__module__ or "").startswith("tests.")}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
