import pytest

from foveal.errors import FovealError
from foveal.sources import embedding
from foveal.sources.knowledge import Knowledge
from foveal.sources.memory import Memory
from foveal.sources.tools import ToolIndex
from foveal.wire.model import Tool
from tests.support.outside import embedding_model

TOOLS = [Tool("get_forecast", "Tomorrow's weather."), Tool("send_invoice", "Bill a customer.")]
RAIN = "will it rain?"


@pytest.fixture(autouse=True)
def _default_choice(monkeypatch):
    monkeypatch.delenv("FOVEAL_SEMANTIC", raising=False)


@pytest.fixture
def model():
    return embedding_model()


def test_the_extra_switches_meaning_on_and_either_switch_turns_it_off(model, monkeypatch):
    assert ToolIndex(TOOLS).search(RAIN) == ["get_forecast"]
    assert ToolIndex(TOOLS, semantic=False).search(RAIN) == []
    monkeypatch.setenv("FOVEAL_SEMANTIC", "0")
    assert ToolIndex(TOOLS).search(RAIN) == []
    assert ToolIndex(TOOLS, semantic=True).search(RAIN) == ["get_forecast"]


def test_a_note_is_embedded_once_for_all_processes(model, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(embedding, "_model", lambda: lambda text: asked.append(text) or model(text))
    memory = Memory(tmp_path / "memory.db")
    notes = [memory.save(text) for text in ("She is vegetarian", "Deploys go out on Tuesdays")]
    assert memory.search("what food to order") == notes[:1]
    asked.clear()
    assert Memory(tmp_path / "memory.db").search("what food to order") == notes[:1]
    assert asked == ["what food to order"]


def test_scripts_that_the_model_cannot_read_are_ranked_by_words(model):
    memory = Memory()
    notes = [memory.save(text) for text in ("Заказы хранятся в базе", "Погода хорошая", "今天天气很好")]
    assert memory.search("где база?") == notes[:1]
    assert memory.search("кошка \ud83d") == []


def test_knowledge_by_meaning(model, tmp_path):
    (tmp_path / "a.md").write_text("Customers get their money back within a week.")
    (tmp_path / "b.md").write_text("The compiler inlines small functions.")
    assert [passage.path for passage in Knowledge(tmp_path).search("refund policy")] == ["a.md"]


def test_a_model_that_cannot_be_fetched_leaves_search_by_words(monkeypatch, caplog):
    def refuse(name):
        raise OSError("no network")

    monkeypatch.setattr(embedding, "_fetch", refuse)
    monkeypatch.setattr(embedding, "_model", embedding._model.__wrapped__)
    assert ToolIndex(TOOLS).search("weather") == ["get_forecast"]
    assert "no network" in caplog.text
    with pytest.raises(FovealError, match="no network"):
        ToolIndex(TOOLS, semantic=True)


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(embedding, "_PACKAGES", ("not_installed",))
    assert ToolIndex(TOOLS).search("weather") == ["get_forecast"]
    with pytest.raises(FovealError, match=r"foveal\[semantic]"):
        ToolIndex(TOOLS, semantic=True)
