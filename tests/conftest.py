import gc
import os
import ssl
import tempfile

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


def pytest_configure():
    gc.set_threshold(50_000)  # The SDKs bring a million objects, which the default would walk again and again.


def pytest_collection_finish():
    gc.freeze()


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


@pytest.fixture(autouse=True, scope="session")
def homes(tmp_path_factory):
    """No test or fixture sees the user's files or credentials. Yields the folder for each test's own home."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(AMBIENT)]:
            patch.delenv(name)
        patch.setenv("FOVEAL_SEMANTIC", "0")  # Only the tests of ranking by meaning download a model.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Each process would compile Foveal again.
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def _own_home(homes, monkeypatch):
    """Every test runs as a new user."""
    monkeypatch.setenv("HOME", tempfile.mkdtemp(dir=homes))


@pytest.fixture(autouse=True)
def _one_core(monkeypatch):
    """A folder of logs would otherwise start a process for each core. A test that wants several passes `workers`."""
    monkeypatch.setattr("foveal.measure.batch._cores", lambda: 1)


@pytest.fixture(autouse=True)
def _no_certificates(monkeypatch):
    """Loading them takes each new HTTP client 20 ms, and only a download has any use for them."""
    if not outside.allowed:
        monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)
        monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_, **__: None)
