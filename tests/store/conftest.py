import pytest

from tests.store.places import File, Server
from tests.support.postgres import PASSWORD, Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def file(tmp_path):
    return File(tmp_path)


@pytest.fixture
def server(postgres, caplog):
    caplog.set_level("DEBUG", "psycopg.pool")
    yield Server(postgres)
    assert not any(PASSWORD in caplog.handler.format(record) for record in caplog.get_records("call"))


@pytest.fixture(params=["file", pytest.param("server", marks=pytest.mark.outside)])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def impatient(monkeypatch):
    """Short waits, and no rest after a failure."""
    monkeypatch.setattr("foveal.store.sqlite.PATIENCE", 0.1)
    monkeypatch.setattr("foveal.store.postgres.PATIENCE", 1.0)
    monkeypatch.setattr("foveal.store.decisions._REST_SECONDS", 0)
