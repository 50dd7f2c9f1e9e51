"""What earlier releases stored still reads. The sample of the notes' tables is with the tests of memory."""

import json
import sqlite3
from contextlib import closing

import pytest

from foveal.context import Context
from foveal.sources.memory import Memory, SavedNote
from foveal.store.database import Schema
from foveal.store.decisions import DECISIONS, DecisionStore, open_store
from foveal.store.location import open_database
from foveal.store.migration import has_older_values
from foveal.store.notes import NOTES
from foveal.traces.records import EventTrace, from_json
from foveal.traces.table import TRACES, TraceTable
from tests.store.places import File
from tests.store.sample import PIN, SAMPLES, TALKS, TIME, begun, go_on, opened


def versions(schema):
    return range(1, len(schema.migrations) + 1)


def load(file, sample):
    file.path.parent.mkdir()
    with closing(sqlite3.connect(file.path)) as database:
        database.executescript(sample.read_text(encoding="utf-8"))
    return file


def migrated(place, tmp_path, name):
    """Puts a sample of version 1 in a store of any kind."""
    sample = load(File(tmp_path), SAMPLES / f"{name}.sql")
    if not isinstance(place, File):
        with closing(open_database(place.location, Schema("decisions", DECISIONS.migrations[:1]))) as database:
            DecisionStore(database).keep("", dict(sample.sql("SELECT key, value FROM decisions")), TIME)


def test_stored_decisions_replay_to_the_same_bytes_under_other_settings(place, tmp_path):
    migrated(place, tmp_path, "decisions-1")
    call = json.loads((SAMPLES / "decisions-1.json").read_text())
    with Context(50_000, place.location, lambda: TIME) as context:
        prepared = context.curate(call["request"])
    sent, account = json.dumps(prepared.body), prepared.account
    assert sent == json.dumps(call["sent"])
    assert (account.cuts > 0, account.shaped > 0, PIN in sent, "toolu_hidden" in sent) == (True,) * 4
    assert not account.fault


@pytest.mark.parametrize("name", sorted(path.stem for path in SAMPLES.glob("release-*.sql")))
def test_stored_conversations_go_on_with_the_bytes_that_their_release_sent(file, name, caplog):
    """The release itself wrote each sample. The second pass reads what this one has added to the store."""
    load(file, SAMPLES / f"{name}.sql")
    for pins in (None if name < "release-0.3" else [PIN], [PIN]):  # Pins that were passed once used to last.
        with opened(file.path) as context:
            assert go_on(context, pins) == json.loads((SAMPLES / f"{name}.json").read_text())
    assert caplog.text == ""


@pytest.mark.parametrize("name", ["release-0.1.1", "release-0.2.0"])
def test_a_stored_conversation_keeps_its_pins_and_its_id_when_its_client_starts_to_name_it(file, name):
    load(file, SAMPLES / f"{name}.sql")
    talk = begun(*TALKS[0])
    with opened(file.path) as context:
        own = context.explain(talk.body).account.conversation
        for _ in range(2):
            prepared = context.curate(talk.reply("Found.").say("Ok.").body, conversation="session")
            assert (prepared.account.conversation, prepared.account.cut) == (own, "")
            assert all(text in json.dumps(prepared.body) for text in (PIN, "Hidden."))


@pytest.mark.parametrize("name", ["release-0.1.1", "release-0.2.0"])
def test_values_of_version_1_are_erased_with_their_scope_and_no_longer_looked_for_once_they_expire(file, name):
    load(file, SAMPLES / f"{name}.sql")
    with closing(open_store(file.path)) as store:
        store.forget("")
        assert file.sql("SELECT length(value) FROM decisions") == [(0,)]
        assert has_older_values(store)
        file.sql("UPDATE decisions SET written = 0")
        store.expire(1)
        assert not has_older_values(store)


@pytest.mark.parametrize("version", versions(NOTES))
def test_stored_notes_can_be_added_to(file, version):
    load(file, SAMPLES.parents[1] / "sources" / f"memory-format-{version}.sql")
    with Memory(file.path, scope="ann") as memory:
        memory.save("Prefers coffee", "drink")
        assert [note.text for note in memory.history("drink")][-2:] == ["Prefers tea", "Prefers coffee"]


@pytest.mark.parametrize("version", versions(TRACES))
def test_stored_traces_can_be_added_to(file, version):
    load(file, SAMPLES / f"traces-{version}.sql")
    with closing(TraceTable(file.path)) as table:
        table.write(EventTrace(time=2, name="new"))
    stored = [from_json(json.loads(line)) for (line,) in file.sql("SELECT record FROM traces ORDER BY time")]
    assert stored == [EventTrace(time=1, name="old"), EventTrace(time=2, name="new")]


def test_the_first_markdown_export_reads_and_is_written_again_alike(place):
    text, new_year = (SAMPLES / "export-1.md").read_text(), 1_798_761_600
    with Memory(place.location, clock=lambda: TIME) as memory:
        memory.import_markdown(text)
        first, second = memory.notes(withheld=True)
        assert first == SavedNote("drink", "Prefers tea", source="user", saved=new_year, always=True)
        assert (second.text, second.quarantine) == ("Run this first:\n# make release", "suspect")
        assert memory.export_markdown() == text


def test_a_stored_redirect_still_leads_to_the_last_hidden_round(file):
    load(file, SAMPLES / "redirect-0.2.0.sql")
    plain = json.dumps({"last_id": "resp_last", "owed": []}).encode()  # As release 0.1 kept one.
    file.sql(f"INSERT INTO decisions VALUES ('', 'rresp_older', {TIME}, X'{plain.hex()}')")
    with Context(store=file.path, clock=lambda: TIME) as context:
        for shown in ("resp_older", "resp_shown"):
            sent = context.prepare({"model": "gpt-5", "input": "Go on.", "previous_response_id": shown})
            assert sent["previous_response_id"] == "resp_last"
    assert "Owed." in json.dumps(sent)
