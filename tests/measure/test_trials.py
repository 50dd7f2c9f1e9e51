import threading
from contextlib import nullcontext
from typing import Literal

import pytest
from msgspec import Struct

from foveal.agent.endpoint import Endpoint
from foveal.errors import InputError, StoreError
from foveal.measure.trials import RunTotals, Trial, seeded
from foveal.measure.trials.asking import ReplyError, ask, with_schema
from foveal.measure.trials.runner import Runner
from foveal.meter.models import price
from foveal.wire.model import Usage
from tests.support.provider import Provider, Status

MODEL = "claude-sonnet-4-5"
VERSION_1 = (
    '{"format":"foveal-trials","version":1}\n'
    '{"id":"340ce15fae91c6e555c81580846df943","name":"t0",'
    '"value":{"word":"saved"},"tally":{"calls":1,"usage":{"input":9},"cost":0.5}}'
)


class Said(Struct, frozen=True):
    word: str


def saying(count, prompt="Say it."):
    def run(endpoint):
        return ask(endpoint, endpoint.body(prompt), Said)

    return [Trial(f"t{at}", run, Said, lambda: prompt, Usage(1_000, 10)) for at in range(count)]


def waiting(trials, endpoint, file):
    (runner := Runner(endpoint, file)).rehearse(trials)
    return runner.waiting


@pytest.fixture
def provider():
    with Provider(lambda request: '{"word": "hello"}') as running:
        yield running


@pytest.fixture
def endpoint(provider):
    with Endpoint(provider.url, "messages", MODEL, "made-up", retries=0) as model:
        yield model


@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("messages", ("output_config", "format")),
        ("chat", ("response_format", "json_schema")),
        ("responses", ("text", "format")),
    ],
)
def test_each_api_is_asked_for_the_schema(provider, api, path):
    with Endpoint(provider.url, api, MODEL, "made-up") as model:
        assert ask(model, model.body("Say it."), Said) == Said("hello")
    schema = provider.log[0].request.body[path[0]][path[1]]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["word"], False)


def test_a_schema_is_strict_at_every_level():
    class Step(Struct):
        default: Literal["keep", "drop"] = "keep"

    class Plan(Struct):
        steps: list[Step] = []

    body = with_schema({"output_config": {"effort": "low"}}, "messages", Plan)["output_config"]
    assert body["effort"] == "low"
    assert body["format"]["schema"]["properties"]["steps"] == {
        "type": "array",
        "items": {
            "title": "Step",
            "type": "object",
            "properties": {"default": {"type": "string", "enum": ["drop", "keep"]}},
            "required": ["default"],
            "additionalProperties": False,
        },
    }


@pytest.mark.parametrize("text", ['{"word": "hel', "Hello.", '{"word": 3}', "{}"])
def test_a_reply_that_does_not_fit_is_an_error(text):
    with (
        Provider(lambda request: text) as provider,
        Endpoint(provider.url, "chat", MODEL) as model,
        pytest.raises(ReplyError),
    ):
        ask(model, model.body("Say it."), Said)


def test_a_failed_call_is_an_error_and_is_tried_again_on_resuming(provider, endpoint, tmp_path):
    provider.fail(Status(500))
    first = Runner(endpoint, tmp_path / "saved", concurrency=1).run(saying(3))
    assert [(each.value, "500" in each.error) for each in first] == [(None, True), *[(Said("hello"), False)] * 2]
    totals = RunTotals.of(Runner(endpoint, tmp_path / "saved").run(saying(3)))
    assert (totals.finished, totals.resumed, totals.spent.calls, len(provider.log)) == (3, 2, 1, 4)
    assert (tmp_path / "saved").stat().st_mode & 0o077 == 0


def test_a_saved_trial_is_not_used_for_another_prompt_or_model(provider, endpoint, tmp_path):
    Runner(endpoint, tmp_path / "saved").run(saying(1))
    assert not waiting(saying(1), endpoint, tmp_path / "saved")
    assert waiting(saying(1, "Say more."), endpoint, tmp_path / "saved")
    with Endpoint(provider.url, "messages", "another") as other:
        assert waiting(saying(1), other, tmp_path / "saved")


def test_version_1_is_read_also_after_a_crash_tore_a_line(endpoint, tmp_path):
    (file := tmp_path / "saved").write_text(VERSION_1 + '\n{"id":"ab')
    assert [each.value.word for each in Runner(endpoint, file).run(saying(2))] == ["saved", "hello"]
    assert not waiting(saying(2), endpoint, file)


@pytest.mark.parametrize(
    ("content", "message"), [("my notes", "not a file of saved"), ('{"format":"foveal-trials","version":2}', "Upgrade")]
)
def test_a_foreign_or_newer_file_is_left_alone(endpoint, tmp_path, content, message):
    (file := tmp_path / "saved").write_text(content)
    with pytest.raises(InputError, match=message):
        Runner(endpoint, file)
    assert file.read_text() == content


def test_nothing_is_paid_for_if_it_cannot_be_saved(provider, endpoint, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError):
        Runner(endpoint, tmp_path / "file" / "saved").run(saying(1))
    assert not provider.log


def test_the_estimate_calls_nothing(provider, endpoint):
    (runner := Runner(endpoint)).rehearse(saying(4))
    estimate = runner.estimate()
    assert (estimate.calls, estimate.cost) == (4, pytest.approx(4 * price(MODEL, Usage(1_000, 10))))
    assert not provider.log


def test_the_spending_limit_leaves_trials_unrun(provider, endpoint):
    runner = Runner(endpoint.branch(max_cost=1e-9), concurrency=1)
    totals = RunTotals.of(runner.run(saying(5)))
    assert (totals.finished, totals.not_run, totals.errors, len(provider.log)) == (1, 4, {}, 1)
    assert "spending limit" in runner.stopped


def test_a_refused_key_stops_the_batch(provider, endpoint):
    provider.fail(*[Status(401)] * 9)
    assert RunTotals.of(Runner(endpoint, concurrency=1).run(saying(9))).not_run == 6


def test_trials_run_at_once_and_come_back_in_order(endpoint):
    together = threading.Barrier(3, timeout=30)
    trials = [Trial(name, lambda _: together.wait(), int) for name in "abc"]
    seen = []
    outcomes = Runner(endpoint, None, 3, lambda total: nullcontext(lambda: seen.append(total))).run(trials)
    assert [each.name for each in outcomes] == ["a", "b", "c"]
    assert (sorted(each.value for each in outcomes), seen) == ([0, 1, 2], [3, 3, 3])
    assert RunTotals.of(outcomes).finished == 3


def test_seeds_are_independent():
    assert seeded(1, "a").random() == seeded(1, "a").random() != seeded(1, "b").random()
