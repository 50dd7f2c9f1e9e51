import json

import pytest
from msgspec.structs import replace

from foveal.context import Context
from foveal.curate.plan import Note, Plan
from foveal.curate.settings import Pin
from foveal.errors import InputError
from foveal.logs.example import FACT_HOST, RULE, RULE_TICKET, example
from foveal.logs.read import read_log
from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay.policies import find_policy
from foveal.measure.replay.replayer import replay_log, show_call
from foveal.measure.replay.views import Requests, ViewReader, ViewTracker, tokens_of
from foveal.meter.sizes import count_message, count_tool
from foveal.wire.formats import DIALECTS, read_request
from foveal.wire.model import Message, Text, Usage
from tests.logs.samples import DOCUMENTS, LINES
from tests.support.conversations import Talk, talk_in
from tests.support.diary import Diary, lines
from tests.support.logs import write_json

TIGHT = Setup(budget=24_000)


@pytest.fixture(scope="module")
def incident():
    return Replayer(example())


def chat(*times, usage=None):
    """A call at each time, at default prices and five minutes of cache. The last reply quotes turn 2."""
    messages, calls = [], []
    for turn, time in enumerate(times, 1):
        reply = "It was order_2000." if turn == len(times) > 2 else "Noted."
        messages += [Message("user", (Text(f"Remember order_{turn}000."),)), Message("assistant", (Text(reply),))]
        calls.append(RecordedCall(len(messages) - 1, len(messages), "", time, usage))
    return Recording("chat", "test", "chat", tuple(messages), tuple(calls))


def sizes(recording):
    return [sum(map(count_message, recording.messages[: call.prompt_end])) for call in recording.calls]


def unchanged(turn):
    return turn.plan


def newest_only(turn):
    return Plan(start=len(turn.history) - 1, kept=(0, 1)) if len(turn.history) > 3 else turn.plan


def test_a_warm_cache_is_read_and_a_cold_one_is_written_again():
    first, second = sizes(chat(0, 0))
    warm, cold = 1.25 * second + 0.1 * first, 1.25 * (first + second)
    assert Replayer(chat(0, 299)).run("full").score.bill == pytest.approx(warm)
    assert Replayer(chat(0, 301)).run("full").score.bill == pytest.approx(cold)
    longer = Setup(cache_read=0.05, cache_lifetime=3_600)
    assert Replayer(chat(0, 301)).run("full", longer).score.bill == pytest.approx(2 * second + 0.05 * first)


@pytest.mark.parametrize("api", DIALECTS)
def test_a_view_counts_each_tool_and_notices_a_new_one(api):
    views = ViewReader(replace(chat(0), api=api))
    one, two = (talk_in(api, tools=names).body for names in (["read"], ["read", "write"]))
    before, after = views.head(one), views.head(two)
    assert after.tokens - before.tokens == count_tool(read_request(two, api).tools[1])
    assert after.identity != before.identity


def test_what_the_log_omits_counts_in_the_bill_and_in_the_budget():
    replayer = Replayer(chat(0, usage=Usage(input=5_000)))
    score = replayer.run("full", Setup(budget=1_000)).score
    assert (score.tokens, score.bill, score.over, score.price) == (5_000, 6_250, 1, None)
    assert replayer.run("full").budget == 100_000


def test_a_budget_acts_as_it_would_on_live_calls_that_hold_what_the_log_omits():
    def played(diary):
        for number in range(12):
            diary.use("read", lines(250, f"file{number}")).chat(1)
        return diary.recording()

    whole = played(Diary(system=lines(1_000), density=1.2).say("Go."))
    head = Replayer(whole).run("full").steps[0].tokens  # A provider bills the tools too.
    logged = played(Diary(hidden=head, density=1.2).say("Go."))
    live, replayed = (Replayer(each).run("foveal", Setup(40_000)) for each in (whole, logged))
    assert replayed.score.cuts == live.score.cuts > 0
    assert replayed.score.bill == pytest.approx(live.score.bill, rel=0.02)
    assert "system" not in show_call([logged], 3, "foveal", Setup(40_000)).body


def test_the_baseline_is_the_same_with_and_without_the_engine(incident):
    through = [tokens_of(incident.views.pieces(sent.prepared.body), sent.call) for sent in incident.play("full", TIGHT)]
    assert [step.tokens for step in incident.run("full", TIGHT).steps] == through


def warmed(*times, **fields):
    """The bill in units of one prompt, whose own messages are too small to matter, and the keep-warm requests."""
    recording = replace(chat(*times, usage=Usage(input=40_000)), **fields)
    score = Replayer(recording).run(unchanged, Setup(keep_warm=True)).score
    return round(score.bill / 40_000, 2), score.warmings


def test_a_pause_of_twelve_minutes_costs_reads_and_no_rewrite():
    assert warmed(0, 720) == (1.25 + 0.1 * 6, 2 + 3)


def test_requests_are_billed_where_nobody_came_back_in_time():
    assert warmed(0) == (1.55, 3)
    bill, sent = warmed(0, 86_400)
    assert sent > 3
    assert bill == pytest.approx(2.5 + 0.1 * sent)


def test_a_finished_sub_agent_is_not_kept_warm():
    assert warmed(0, agent="helper") == (1.25, 0)


def test_the_engine_is_told_that_a_kept_cache_is_warm():
    def seen(keep_warm):
        found = []

        def watch(turn):
            found.append(turn.warm)
            return turn.plan

        Replayer(chat(0, 720, 90_000, usage=Usage(input=40_000))).run(watch, Setup(keep_warm=keep_warm))
        return found[1:]

    assert (seen(False), seen(True)) == ([False, False], [True, False])


def test_the_baseline_of_a_comparison_is_never_kept_warm():
    (replayed,) = replay_log([chat(0, 720, usage=Usage(input=40_000))], ["lossless"], Setup(keep_warm=True))
    assert (replayed.runs["full"].score.warmings, replayed.runs["lossless"].score.warmings) == (0, 5)


def test_a_cut_says_what_left_and_what_came():
    def noted(turn):
        return Plan(4, (0,), (Note(4, "Two orders."),)) if len(turn.history) > 4 else turn.plan

    (cut,) = Replayer(chat(0, 1, 2)).run(noted, with_cuts=True).cuts
    assert [(each.kind, each.text) for each in cut.left] == [("reply", "Noted."), ("user", "Remember order_2000.")]
    assert (cut.step, [(each.kind, "Two orders." in each.text) for each in cut.came]) == (2, [("note", True)])


def test_what_left_names_its_tools(incident):
    left = incident.run("window", TIGHT, with_cuts=True).cuts[0].left
    tools = {call.name for message in incident.recording.messages for call in message.calls}
    assert {each.tool for each in left if each.kind == "result"} <= tools
    assert any(each.kind == "result" for each in left)


def test_filler_for_a_summary_says_what_it_is_and_is_never_in_a_view_to_be_sent(incident):
    assert "stands in" in json.dumps(incident.show(89, "foveal", TIGHT).body)
    assert not any("stands in" in json.dumps(sent.prepared.body) for sent in incident.play("foveal", TIGHT))


@pytest.mark.parametrize("policy", ["foveal", "mask", "window"])
def test_following_the_changes_gives_what_reading_each_request_would(incident, policy):
    view = ViewTracker(incident.views)
    for sent in incident.play(policy, TIGHT):
        view.follow(sent.prepared.body)
        pieces = incident.views.pieces(sent.prepared.body)
        assert ([view.head, *view.messages], view.tokens) == (pieces, sum(piece.tokens for piece in pieces))


@pytest.mark.parametrize(("start", "kept", "starved"), [(2, 3, 0), (4, 2, 1)])
def test_a_message_joined_to_a_note_is_still_in_view(start, kept, starved):
    def noted(turn):
        return Plan(start, (0,), (Note(start, "Some steps left."),)) if len(turn.history) > 4 else turn.plan

    replayer = Replayer(chat(0, 1, 2))
    first = replayer.show(2, noted, Setup()).body["messages"][0]
    assert all(words in json.dumps(first) for words in ("order_1000", "Some steps left.", f"order_{start // 2 + 1}000"))
    score = replayer.run(noted).score
    assert (score.said, score.kept, score.starved) == (3, kept, starved)


def test_a_starved_call_is_named_and_pays_for_a_look_up():
    recording = chat(0, 1, 2)
    run = Replayer(recording).run(newest_only)
    task, wanted = sum(map(count_message, recording.messages[:2])), count_message(recording.messages[2])
    last = run.steps[-1]
    assert [step.missing for step in run.steps] == [(), (), ("order_2000",)]
    fetching = 0.1 * last.tokens + 1.25 * wanted + 5 * 100
    assert last.bill == pytest.approx(0.1 * task + 1.25 * (last.tokens - task) + fetching)
    assert (run.score.starved_share, run.score.said, run.score.kept, run.score.cuts) == (1, 3, 2, 1)


def test_a_replay_sends_what_a_live_context_would(incident):
    requests, now, setup = Requests(incident.recording), 0.0, replace(TIGHT, summary=False)
    live, steps = Context(budget=24_000, clock=lambda: now), incident.run("foveal", setup).steps
    for call, step in zip(incident.calls, steps, strict=True):
        now = call.time
        prepared = live.curate(json.loads(json.dumps(requests.body(call))))
        assert step.tokens == pytest.approx(prepared.account.tokens, rel=0.01)
    assert incident.show(len(steps) - 1, "foveal", setup).body == prepared.body


def test_on_the_example_a_window_loses_the_rule_and_the_fact(incident):
    full, window, ours = (incident.run(policy, TIGHT) for policy in ("full", "window", "foveal"))
    assert {RULE_TICKET, FACT_HOST} <= set(window.steps[-2].missing)
    assert (full.score.starved, full.score.cuts, full.score.kept_share) == (0, 0, 1)
    assert full.score.over > ours.score.over == ours.score.faults == 0
    assert RULE in json.dumps(show_call([incident.recording], 89, "foveal", TIGHT).body)


@pytest.mark.parametrize("sample", LINES | DOCUMENTS)
def test_every_format_replays_its_own_prompts(tmp_path, sample):
    (recording,) = read_log(write_json(tmp_path / "log.json", (LINES | DOCUMENTS)[sample]))
    request = read_request(show_call([recording], 2, "full", Setup()).body, recording.api)
    prompt = recording.messages[: recording.calls[1].prompt_end]
    assert [m.parts for m in (*request.system, *request.messages)] == [m.parts for m in prompt]


def test_a_policy_that_raises_is_reported():
    def broken(turn):
        raise RuntimeError("oops")

    run = Replayer(chat(0, 1)).run(broken)
    assert run.score.faults == 2
    assert "RuntimeError in broken" in run.fault


def test_a_summary_is_billed_and_a_failed_one_is_never_scored():
    def refuse(prompt):
        raise OSError("no server")

    (replayed,) = replay_log([example()], ["summary"], TIGHT, lambda prompt: "Checkouts are slow.")
    assert replayed.runs["summary"].score.summary_tokens > 10_000
    with pytest.raises(InputError, match="no server"):
        replay_log([example()], ["summary"], TIGHT, refuse)
    with pytest.raises(InputError, match="no server"):
        show_call([example()], 80, "summary", TIGHT, refuse)


def test_the_last_call_forks_into_each_ending_and_a_pin_waits_for_its_message():
    endings = [Message("user", (Text(text),)) for text in ("Left?", "Right?")]
    played = Replayer(chat(0, 1, 2)).play("foveal", Setup(), pins=[(2, Pin("Pinned.", at="end"))], endings=endings)
    bodies = [json.dumps(sent.prepared.body) for sent in played]
    seen = [[word for word in ("Pinned.", "Left?", "Right?") if word in body] for body in bodies]
    assert seen == [[], ["Pinned."], ["Pinned.", "Left?"], ["Pinned.", "Right?"]]


def test_figures_alone_cannot_be_replayed():
    with pytest.raises(InputError, match="no messages to replay"):
        replay_log([replace(chat(0), messages=(), calls=(RecordedCall(0, 0),))], ["foveal"], Setup())


@pytest.mark.parametrize(
    ("name", "expected"), [("fovea", "Choose from"), ("absent:f", "absent"), ("math:pi", "not a f")]
)
def test_a_wrong_policy_is_explained(name, expected):
    with pytest.raises(InputError, match=expected):
        find_policy(name)


def test_the_users_words_count_when_they_come_in_a_tools_result(tmp_path):
    refusal = "The user doesn't want to proceed with this tool use. To tell you how, the user said:\nKeep the cache."
    talk = Talk("chat").use("Bash", {"command": "rm -r cache"}, refusal).work(30).reply("Done.")
    (recording,) = read_log(write_json(tmp_path / "log.json", talk.body))
    scores = {name: Replayer(recording).run(name, Setup(budget=4_000)).score for name in ("foveal", "window")}
    assert {name: (score.kept, score.said) for name, score in scores.items()} == {"foveal": (2, 2), "window": (1, 2)}


@pytest.mark.parametrize(("model", "warms"), [("", True), ("a-local-model", False)])
def test_a_log_that_names_no_model_gets_the_usual_cache(model, warms):
    recording = example()
    calls = tuple(replace(call, model=model, time=600.0 * at) for at, call in enumerate(recording.calls[:30]))
    score = Replayer(replace(recording, calls=calls)).run("lossless", Setup(keep_warm=True)).score
    assert bool(score.warmings) == warms
