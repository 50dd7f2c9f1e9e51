import pytest


@pytest.fixture(autouse=True)
def _search_by_words(monkeypatch):
    monkeypatch.setenv("FOVEAL_SEMANTIC", "0")
