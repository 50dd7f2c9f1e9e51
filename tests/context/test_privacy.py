"""Nothing private passes from one conversation to another, or into the store in readable form."""

import json

import pytest

from foveal import Context, Memory, Pin
from foveal.sources.base import Briefing
from foveal.store.decisions import MemoryStore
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
        assert names_in(context, ann, pins=pins.pop("Ann", None), scope="shop") == ["Ann"]
        assert names_in(context, bob, pins=pins.pop("Bob", None), scope="shop") == (["Bob"] if pins_of_bob else [])
        for talk in (ann, bob):
            talk.work(1, 1)


@every_api
def test_under_one_prompt_the_pins_passed_now_win_and_doubtful_ones_are_not_inherited(api, caplog):
    context, ann, bob = Context(), Talk(api, "Hi"), Talk(api, "Hi")
    first = ann.sent_items(context.prepare(ann.body, pins=["Pin of Ann"]))
    assert names_in(context, bob, pins=["Pin of Bob"]) == ["Bob"]
    assert names_in(context, Talk(api, "Hi").work(1)) == []
    assert "Pass conversation=" in caplog.text
    second = ann.sent_items(context.prepare(ann.reply("Hello.").say("Refund.").body, pins=["Pin of Ann"]))
    assert second[: len(first)] == first
    assert "Bob" not in json.dumps(second)


@pytest.mark.parametrize(
    "bob",
    [lambda talk: talk, lambda talk: talk.reply("Hello.").say("Me?"), lambda talk: talk.work(1), lambda t: t.work(5)],
    ids=["the same call", "a chat's next call", "a run's next call", "a run met late"],
)
@pytest.mark.parametrize("steps", [0, 3])
def test_with_no_id_or_scope_pins_hold_for_their_own_request_alone(bob, steps, caplog):
    context = Context()
    context.prepare(Talk("chat", "Hi").work(steps).body, pins=["Pin of Ann"])
    assert names_in(context, bob(Talk("chat", "Hi").work(steps))) == []
    assert "Pass conversation=" in caplog.text


@pytest.mark.parametrize("proof", [{"conversation": "ann-1"}, {"scope": "ann"}])
def test_a_chats_pins_last_under_an_id_or_a_scope(proof):
    context, ann = Context(), Talk("chat", "Hi")
    context.prepare(ann.body, pins=["Pin of Ann"], **proof)
    for _ in range(3):
        assert names_in(context, ann.reply("Hello.").say("And?"), **proof) == ["Ann"]


def test_two_runs_of_one_task_part_where_they_differ():
    context, ann, bob, ids = Context(), Talk("chat"), Talk("chat"), []
    for number in range(3):
        ids.append(context.curate(ann.body, pins=None if number else ["Pin of Ann"], scope="s").account.conversation)
        ann.work(1)
    assert names_in(context, ann, scope="s") == ["Ann"]
    other = context.curate(bob.work(2).use("run", {}, "Something else.").body, scope="s")
    assert "Ann" not in text_of(other.body)
    assert other.account.conversation != context.curate(ann.work(1).body, scope="s").account.conversation == ids[0]


@pytest.mark.parametrize(("call_id", "is_kept"), [("call_Xq3LmT8vR1pZc6NwK0aYd4Hs", True), ("call_0", False)])
def test_a_hidden_exchange_beside_pins_is_kept_with_no_id_only_if_its_reply_is_unique(call_id, is_kept):
    context, ann = Context(), Talk("chat")
    context.prepare(body := ann.body, pins=["Pin of Ann"])
    hidden = Talk("chat").use("recall", {"query": "Ann"}, "Looked up.").items[1:]
    ann.items = json.loads(json.dumps(ann.work(1).items).replace("call_1", call_id))
    context.remember(body, ann.items[1:2], hidden + ann.items[1:2])
    assert ("Looked up." in text_of(context.prepare(ann.body, pins=["Pin of Ann"]))) == is_kept


def test_a_client_that_retries_after_a_hidden_round_keeps_its_conversation():
    context, ann, pins = Context(), Talk("chat").work(1), ["Pin of Ann"]
    own = (first := context.session(ann.body)).curate(pins).account.conversation
    hidden = Talk("chat").work(5).use("recall", {"query": "x"}, "Nothing.").items[-2:]
    second = first.continued(hidden, []).curate()
    for prepared in (second, context.curate(ann.body, pins=pins), context.curate(ann.work(1).body, pins=pins)):
        assert (prepared.account.conversation, "Pin of Ann" in text_of(prepared.body)) == (own, True)


def test_a_reply_that_is_continued_keeps_its_conversation():
    context, ann = Context(), Talk("messages").work(1)
    context.prepare(ann.body, pins=["Pin of Ann"], scope="s")
    assert names_in(context, ann.reply("It is"), scope="s") == ["Ann"]
    ann.items.pop()
    assert names_in(context, ann.reply("It is done.").say("Thanks."), scope="s") == ["Ann"]


def test_a_rewind_to_a_call_that_another_has_since_made_gets_none_of_their_pins():
    context, bob, ann = Context(), Talk("chat"), Talk("chat")
    for talk, calls, pins in ((bob, 3, None), (ann, 2, ["Pin of Ann"])):
        for _ in range(calls):
            context.prepare(talk.work(1).body, pins=pins)
    assert names_in(context, Talk("chat").work(2)) == []


def test_pins_outlast_a_clock_in_the_prompt_under_an_id():
    context, ann = Context(), Talk("chat", system="It is 9:59.").work(1)
    context.prepare(ann.body, pins=["Pin of Ann"], conversation="s")
    ann.system = "It is 10:00."
    assert names_in(context, ann.work(1), conversation="s") == ["Ann"]


@pytest.mark.parametrize("conversation", ["", "session"])
def test_pins_set_between_calls_reach_the_next_one_in_another_process_and_dropping_them_is_no_cut(conversation):
    store, ann = MemoryStore(), Talk("chat").work(1)
    for pins, names in (([Pin("Pin of Ann")], ["Ann"]), ([], [])):
        session = Context(store=store).session(ann.body, conversation=conversation)
        session.curate()
        session.pinboard().store(pins)
        for _ in range(2):
            assert names_in(Context(store=store), ann.work(1), conversation=conversation) == names
    assert Context(store=store).curate(ann.body, conversation=conversation).account.cuts == 0


def test_an_id_keeps_its_pins_through_a_compaction_and_from_its_chores_and_other_ids():
    context, ann = Context(), Talk("messages", "Hi")
    title = Talk("messages", "Hi", system="Make a title.", tools=())
    search = Talk("messages", "Search.", tools=())
    search.tools = [{"type": "web_search_20250305", "name": "web_search"}]
    context.prepare(title.body, conversation="s")
    own = context.curate(ann.body, pins=["Pin of Ann"], conversation="s").account.conversation
    for other, conversation in ((title, "s"), (search, "s"), (ann, "s/helper"), (ann, "")):
        prepared = context.curate(other.body, conversation=conversation)
        assert "Ann" not in text_of(prepared.body)
        assert prepared.account.conversation != own
    compacted = context.curate(Talk("messages", "So far: little.").body, conversation="s")
    assert "Ann" in text_of(compacted.body)
    assert compacted.account.conversation == own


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
        context.prepare(talk.body, pins=["password: pinned-secret"], conversation="s")
        hidden = Talk(api).use("recall", {"query": "env"}, "recalled-secret").reply("Found.").items[1:]
        context.remember(talk.body, hidden[-1:], hidden, conversation="s")
        sent = context.prepare(talk.reply("Found.").say("Go on.").body, conversation="s")
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    for secret in ("hunter2hunter2", "pinned-secret", "recalled-secret"):
        assert secret in text_of(sent)
        assert secret.encode() not in stored
    with Context(5_000, tmp_path / "s.db") as other:
        assert other.prepare(talk.body, conversation="s") == sent


def test_the_model_cannot_save_a_credential_as_a_note():
    memory, talk = Memory(semantic=False), Talk("chat")
    call = talk.call("save_memory", {"key": "db", "text": "Use password=hunter2hunter2", "about": "project"})
    assert Context(sources=[memory]).answer(talk.body, call).startswith("Error: Nothing was saved")
    assert memory.notes() == []
