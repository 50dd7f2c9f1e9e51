import pytest
from msgspec.structs import replace

from foveal.agent.endpoint import Endpoint
from foveal.errors import InputError
from foveal.logs import example
from foveal.logs.read import read_log
from foveal.measure.fixtures.format import FactTemplate
from foveal.measure.hindsight import readable
from foveal.measure.probes.retention import retention_condition, strategies
from foveal.measure.probes.stories import Audience, example_story, planted_story
from foveal.measure.probes.views import Strategy, views
from foveal.measure.rates import Rate
from foveal.measure.replay import Replayer, Setup
from foveal.measure.trials import in_rounds, scored
from foveal.measure.trials.asking import Sampling
from foveal.measure.trials.runner import Runner
from tests.support import probes as models
from tests.support.outside import shared_data
from tests.support.provider import Provider, Status

SETUP = Setup(24_000)
MODEL = "claude-sonnet-4-5"
ALL, HALF, NONE = Rate(12, 12), Rate(6, 12), Rate(0, 12)


def planned(chosen, story=None, sampling=None):
    stories = [story or example_story(0, Audience())]
    return [retention_condition(stories, strategy, SETUP, sampling or Sampling()) for strategy in chosen]


def asked(script, chosen, api="chat", faults=(), story=None, sampling=None):
    conditions = planned(chosen, story or example_story(0, Audience(api, MODEL)), sampling)
    with Provider(script) as provider, Endpoint(provider.url, api, MODEL, "made-up", retries=0) as endpoint:
        provider.fail(*faults)
        rows = scored(conditions, Runner(endpoint, concurrency=1).run(in_rounds(conditions)))
    assert provider.rejections == []
    return {row.condition: row for row in rows}, provider.log


def first_question(story):
    return replace(story, facts=tuple(replace(fact, questions=fact.questions[:1]) for fact in story.facts))


def test_with_no_model_it_says_what_is_in_view():
    chosen = strategies(["full", "window", "words"])
    rows = {row.condition: row for row in scored(planned(chosen))}
    expected = {"control": ALL, "full": ALL, "window": NONE, "words": HALF, "pins at start": ALL, "pins at end": ALL}
    assert {name: rows[name].rate("in view") for name in expected} == expected
    assert [rows["words"].rate(f"in view from {via}") for via in ("user", "tool")] == [Rate(6, 6), Rate(0, 6)]
    assert rows["sub-agent"].rate("in view").hits
    assert rows["sub-agent"].rounded_mean("last call") < 2_500
    assert all(row.rate("right").value is None for row in rows.values())


def test_foveal_keeps_both_facts_on_54_percent_fewer_tokens():
    full, ours = scored(planned(strategies(["full", "foveal"])[1:3]))
    assert ours.rate("in view") == ALL
    assert ours.rounded_mean("all calls") <= 0.46 * full.rounded_mean("all calls")
    last_request = Replayer(example.example()).run("foveal", replace(SETUP, summary=False)).steps[-2]
    assert not {example.RULE_TICKET, example.FACT_HOST} & set(last_request.missing)


def test_tokens_agree_with_a_replay():
    (row,) = scored(planned([Strategy("full")]))
    steps = Replayer(example.example()).run("full", SETUP).steps[:-1]
    assert row.rounded_mean("all calls") == pytest.approx(sum(step.tokens for step in steps), abs=100)


def test_the_control_is_two_messages_and_pins_stand_where_asked():
    story = example_story(0, Audience("chat"))

    def shown(condition):
        return [str(item) for item in views(story, story.asked[:1], condition, SETUP)[0][0].body["messages"]]

    assert len(shown(Strategy("control", fresh="facts"))) == 2
    assert any(example.FACT in item for item in shown(Strategy("", "foveal", "start"))[:4])
    assert example.FACT in shown(Strategy("", "foveal", "end"))[-1]


def test_a_faithful_model_answers_what_is_in_view_and_abstains_on_the_rest():
    rows, _ = asked(models.knows_the_example, [Strategy("words", "words")])
    marks = rows["words"]
    assert (marks.rate("right"), marks.rate("abstained"), marks.rate("invented")) == (HALF, HALF, NONE)


@pytest.mark.parametrize(("answer", "verdict"), [("CHG-10001", "other"), ("unknown", "abstained")])
def test_being_in_view_is_not_being_answered(answer, verdict):
    rows, _ = asked(lambda request: models.reply(answer), [Strategy("control", fresh="facts")])
    assert (rows["control"].rate("in view"), rows["control"].rate(verdict)) == (ALL, ALL)


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_every_condition_is_a_valid_request_with_tools_shut_off(api):
    story = first_question(example_story(0, Audience(api, MODEL)))
    rows, log = asked(models.knows_the_example, strategies(["foveal"]), api, story=story)
    assert rows["pins at end"].rate("right") == Rate(2, 2)
    assert {str(each.request.body["tool_choice"]) for each in log if each.request.tools} <= {"none", "{'type': 'none'}"}


def test_later_questions_read_the_story_from_the_cache():
    story = first_question(example_story(0, Audience("messages", MODEL)))
    _, (_, second) = asked(models.knows_the_example, [Strategy("clear", "clear")], "messages", story=story)
    assert second.usage.cached > 0.95 * second.usage.input


def test_one_at_a_time_the_questions_about_one_view_run_together():
    story = first_question(example_story(0, Audience("chat", MODEL)))
    _, log = asked(models.knows_the_example, strategies(["words"], only=True), story=story)
    assert ["From an earlier conversation" in each.request.text for each in log] == [True, True, False, False]


def test_a_summary_is_made_once_and_paid_for():
    story = first_question(example_story(0, Audience("chat", MODEL)))
    chosen = [Strategy("summary", "summary")]
    rows, log = asked(models.knows_the_example, chosen, story=story)
    summaries = [each for each in log if "Reply in JSON" not in each.request.text]
    assert rows["summary"].rounded_mean("summary tokens") == pytest.approx(
        sum(each.usage.input for each in summaries), rel=0.5
    )
    assert rows["summary"].rate("in view") == Rate(0, 2)
    assert sum(trial.calls for trial in in_rounds(planned(chosen, story))) == len(log)


def test_the_summariser_is_sampled_like_the_answers_and_has_room_for_its_summary():
    story, sampling = first_question(example_story(0, Audience("chat", MODEL))), Sampling(48, 0.0)
    _, log = asked(models.knows_the_example, [Strategy("summary", "summary")], story=story, sampling=sampling)
    sent = {(each.request.body["temperature"], each.request.body["max_completion_tokens"]) for each in log}
    assert sent == {(0, 48), (0, 48 + 24_000 // 8)}


def test_a_failed_summary_is_an_error_and_not_a_lost_fact():
    rows, _ = asked(models.knows_the_example, [Strategy("notes", "notes")], faults=[Status(500)])
    assert (rows["notes"].rate("in view"), rows["notes"].marks("right"), rows["notes"].errors) == (Rate(), [], 12)


def test_facts_are_planted_once_each_by_their_carrier():
    story = planted_story(example.example(), 3, Audience())
    for fact in story.facts:
        assert [message.role for message in story.recording.messages if fact.value in readable(message)] == [fact.via]
    assert [fact.via for fact in story.facts] == ["user", "assistant", "tool"]
    assert story == planted_story(example.example(), 3, Audience())
    assert story.facts != planted_story(example.example(), 4, Audience()).facts


def test_a_value_that_is_already_there_is_refused():
    with pytest.raises(InputError, match="already in the conversation"):
        example_story(0, Audience(), [FactTemplate("It is {value}.", "shard-07", ("Which?",))])


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
@pytest.mark.parametrize("log", ["claude-code-01.jsonl", "codex-01.jsonl", "nemo-gym-01.json"])
def test_a_real_log_can_be_put_to_a_model_on_any_api(log, api):
    recording = max(read_log(*shared_data(f"logs/{log}.xz")), key=lambda each: len(each.calls))
    story = first_question(planted_story(replace(recording, calls=recording.calls[:15]), 0, Audience(api, MODEL)))
    rows, _ = asked(lambda request: models.reply("unknown"), [Strategy("full")], api, story=story)
    assert (rows["full"].rate("in view"), rows["full"].rate("abstained")) == (Rate(3, 3), Rate(3, 3))
