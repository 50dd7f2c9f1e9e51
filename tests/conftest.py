import os

import pytest

from tests.support import outside

# Settings that would point a client at a real provider or account, or Foveal at a real user's files.
AMBIENT = (
    "GEMINI_",
    "ANTHROPIC_",
    "OPENAI_",
    "CLAUDE",
    "CODEX_",
    "AWS_",
    "GOOGLE_",
    "CLOUD_ML_",
    "LANGSMITH_",
    "OTEL_",
    "XDG_",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Marks the tests that need something from outside, and leaves them out unless they are asked for."""
    for item in items:
        if outside.needs_outside(item):
            item.add_marker("outside")
    if not config.option.markexpr:
        named = {(config.invocation_params.dir / each.partition("::")[0]).resolve() for each in config.args}
        left_out = {item for item in items if item.get_closest_marker("outside") and item.path not in named}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    outside.allowed = bool(item.get_closest_marker("outside"))
    for marker in item.iter_markers("outside"):
        for name in marker.args:
            outside.program(name)


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    """Every test runs as a new user with no credentials."""
    for name in list(os.environ):
        if name.startswith(AMBIENT):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FOVEAL_SEMANTIC", "0")  # Only the tests of ranking by meaning download a model.
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
