"""What the encryption promises to someone who can read the store, or write to it."""

import json
import sqlite3
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from foveal import Context
from foveal.store import vault
from foveal.store.vault import Place
from tests.support.conversations import Talk, bulk, text_of

PLACE = Place("ann", "2dkey", b"secret")
SEALED = PLACE.seal("text")


def sql(path, *statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(*statement).fetchall()


def test_a_value_opens_only_whole_in_its_own_place():
    assert PLACE.open(SEALED, str) == "text"
    for other in (Place("bob", "2dkey", b"secret"), Place("ann", "2dother", b"secret"), Place("ann", "2dkey", b"")):
        assert other.open(SEALED, str) is None
    for stored in (SEALED[:-1], SEALED[:5], b"", b'"text"'):
        assert PLACE.open(stored, str) is None


def test_the_same_conversation_in_two_scopes_shares_no_stored_value(tmp_path):
    with Context(5_000, tmp_path / "s.db", lambda: 1e9) as context:
        for scope in ("ann", "bob"):
            context.prepare(Talk("chat").work(20).body, scope=scope, pins=["Be brief."])
    values = [value[16:48] for (value,) in sql(tmp_path / "s.db", "SELECT value FROM decisions")]
    assert len(set(values)) == len(values) > 6


def test_a_plain_record_in_place_of_a_sealed_one_is_not_obeyed(tmp_path, caplog):
    talk, path = Talk("chat").work(3), tmp_path / "s.db"
    with Context(store=path) as context:
        sent = context.prepare(talk.body)
    forged = json.dumps({"length": len(talk.items), "start": len(talk.items) - 2, "kept": [0]}).encode()
    sql(path, "UPDATE decisions SET value = ?", (forged,))
    sql(path, "INSERT INTO decisions SELECT scope, substr(key, 3), written, value FROM decisions")  # As in version 1.
    with Context(store=path) as context:
        assert context.prepare(talk.body) == sent
    assert "damaged" in caplog.text


@pytest.mark.parametrize("uses_tools", [False, True])
def test_the_same_opening_and_replies_give_no_key_to_a_ledger(uses_tools, monkeypatch):
    """Whoever guesses those can run Foveal on them, and so has every key that it then uses."""

    def keys_and_texts(name):
        used, talk, context = {}, Talk("chat", "Hi"), Context(4_000)

        class Watched:
            def __init__(self, key):
                self.key, self.decrypt = key, AESSIV(key).decrypt

            def encrypt(self, value, associated):
                used[self.key] = used.get(self.key, b"") + value
                return AESSIV(self.key).encrypt(value, associated)

        monkeypatch.setattr(vault, "AESSIV", Watched)
        for number in range(12):
            said = f"{name}'s secret {number}.\n{bulk(30, number)}"
            sent = context.prepare((talk.use("run", {}, said) if uses_tools else talk.reply("Noted.").say(said)).body)
        assert "Foveal removed" in text_of(sent)
        return used

    ann, guessed = keys_and_texts("Ann"), keys_and_texts("Eve")
    assert any(b"Ann's secret" in text for text in ann.values())
    assert not any(b"Ann" in ann[key] or b'"pieces"' in ann[key] for key in ann.keys() & guessed.keys())
