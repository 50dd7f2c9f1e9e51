"""Nothing private passes from one conversation to another, or into the store in readable form."""

import json

import pytest

from foveal import Context, Memory
from foveal.sources.base import Briefing
from foveal.store.sealing import seal, unseal
from tests.connect.harness import connected
from tests.support.conversations import APIS, Talk, accepted, bulk, text_of
from tests.support.provider import Call, Provider, Reply

every_api = pytest.mark.parametrize("api", APIS)


class Says:
    def __init__(self, text):
        self.text = text

    def tools(self):
        return []

    def brief(self, task, caller):
        return Briefing(self.text)


def names_in(context, talk, **options):
    text = text_of(accepted(talk.api, context.prepare(talk.body, **options)))
    return [name for name in ("Ann", "Bob") if f"of {name}" in text]


@every_api
@pytest.mark.parametrize("pins_of_bob", [None, [], ["Pin of Bob"]])
def test_under_two_prompts_each_keeps_its_own_pins_however_long_they_run_alike(api, pins_of_bob):
    context, ann, bob = Context(), Talk(api, "Hi", system="Customer 1"), Talk(api, "Hi", system="Customer 2")
    pins = {"Ann": ["Pin of Ann"], "Bob": pins_of_bob}
    for _ in range(3):
        assert names_in(context, ann, pins=pins.pop("Ann", None)) == ["Ann"]
        assert names_in(context, bob, pins=pins.pop("Bob", None)) == (["Bob"] if pins_of_bob else [])
        for talk in (ann, bob):
            talk.reply("Go on.").say("Help.")


@every_api
def test_under_one_prompt_the_pins_passed_now_win_and_doubtful_ones_are_not_inherited(api, caplog):
    context, ann, bob = Context(), Talk(api, "Hi"), Talk(api, "Hi")
    first = ann.sent_items(context.prepare(ann.body, pins=["Pin of Ann"]))
    assert names_in(context, bob, pins=["Pin of Bob"]) == ["Bob"]
    assert names_in(context, Talk(api, "Hi").reply("Yes?").say("Who am I?")) == []
    assert "Pass pins= or scope=" in caplog.text
    second = ann.sent_items(context.prepare(ann.reply("Hello.").say("Refund.").body, pins=["Pin of Ann"]))
    assert second[: len(first)] == first
    assert "Bob" not in json.dumps(second)


@pytest.mark.parametrize("how", ["went on", "went idle"])
def test_a_later_conversation_with_the_same_first_call_starts_without_pins(how):
    now, ann = [0], Talk("chat", "Hi")
    context = Context(clock=lambda: now[0])
    context.prepare(ann.body, pins=["Pin of Ann"])
    assert names_in(context, ann) == ["Ann"]  # A retry.
    if how == "went on":
        assert names_in(context, ann.reply("Hello.").say("Bye.")) == ["Ann"]
    else:
        now[0] = 86_400
    assert names_in(context, Talk("chat", "Hi")) == []


def test_pins_outlast_a_clock_in_the_prompt_but_do_not_reach_another_prompt():
    context = Context()
    context.prepare(Talk("chat", "Hi", system="It is 9:59.").body, pins=["Pin of Ann"])
    assert names_in(context, Talk("chat", "Hi", system="Serve Bob.").reply("Hello.").say("Me?")) == []
    assert names_in(context, Talk("chat", "Hi", system="It is 10:00.").reply("Hello.").say("And?")) == ["Ann"]


@every_api
def test_two_projects_that_share_a_store_each_get_their_own_instructions(api, tmp_path):
    contexts = {name: Context(store=tmp_path / "s.db", sources=[Says(f"Rules of {name}")]) for name in ("Ann", "Bob")}
    talks = {name: Talk(api, "Run the tests") for name in contexts}
    for _ in range(3):
        for name, context in contexts.items():
            assert names_in(context, talks[name]) == [name]
            talks[name].use("run", {}, f"output for {name}")


@every_api
@pytest.mark.parametrize("first_calls", [True, False])
def test_a_scratchpad_stays_with_its_conversation(api, first_calls):
    context = Context(sources=[Memory(semantic=False)])
    ann, bob = Talk(api, "Hi"), Talk(api, "Hi")
    for words in ("Help.", "I am {}."):
        for talk, name in ((ann, "Ann"), (bob, "Bob")):
            if first_calls:
                context.prepare(talk.body)
            talk.reply("Yes?").say(words.format(name))
    context.prepare(ann.body)
    context.answer(ann.body, ann.call("save_memory", {"key": "plan", "text": "Refund 5512", "about": "task"}))
    for talk, sees in ((bob, False), (ann.work(2), True), (Talk(api, "Hi"), False)):
        context.prepare(talk.body)
        assert ("5512" in context.answer(talk.body, talk.call("load_memory", {}))) == sees


@every_api
def test_an_erased_note_leaves_a_running_conversation_at_once(api):
    memory = Memory(semantic=False)
    memory.save("Deploy to old-prod-7. " + bulk(30), "old", always=True)
    memory.save("Deploy on Mondays", "day", always=True)

    def script(request):
        return "Done." if request.number else Reply(calls=[Call("load_memory", {"query": "deploy"})])

    with Provider(script) as provider, connected("wrap", api, provider.url, Context(sources=[memory])) as agent:
        agent.ask("Deploy.")
        memory.save("Deploy on Fridays", "day", always=True)
        agent.ask("Again.")
        assert provider.log[-1].request.text.startswith(provider.log[-2].request.text)
        assert provider.log[-1].request.text.count("old-prod-7") == 2
        memory.erase("old")
        agent.ask("Once more.")
    assert "old-prod-7" not in provider.log[-1].request.text
    assert "Deploy on Mondays" in provider.log[-1].request.text


@every_api
def test_the_store_holds_nothing_readable_and_another_process_sends_the_same(api, tmp_path):
    talk = Talk(api).use("get_settings", {}, "SHAPELESS=hunter2hunter2").work(20)
    with Context(5_000, tmp_path / "s.db") as context:
        context.prepare(talk.body, pins=["password: pinned-secret"])
        hidden = Talk(api).use("recall", {"query": "env"}, "recalled-secret").reply("Found.").items[1:]
        context.remember(talk.body, hidden[-1:], hidden)
        sent = context.prepare(talk.reply("Found.").say("Go on.").body)
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    for secret in ("hunter2hunter2", "pinned-secret", "recalled-secret"):
        assert secret in text_of(sent)
        assert secret.encode() not in stored
    with Context(5_000, tmp_path / "s.db") as other:
        assert other.prepare(talk.body) == sent


def test_the_model_cannot_save_a_credential_as_a_note():
    memory, talk = Memory(semantic=False), Talk("chat")
    call = talk.call("save_memory", {"key": "db", "text": "Use password=hunter2hunter2", "about": "project"})
    assert Context(sources=[memory]).answer(talk.body, call).startswith("Error: Nothing was saved")
    assert memory.notes() == []


def test_a_seal_opens_only_whole_and_with_its_own_secret():
    sealed = seal(b"\0text", b"secret")
    assert unseal(sealed, b"secret") == b"\0text"
    for stored, secret in ((sealed, b"other"), (sealed[:-1], b"secret"), (sealed[:5], b"secret")):
        with pytest.raises(ValueError, match="seal"):
            unseal(stored, secret)
