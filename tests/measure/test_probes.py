from itertools import pairwise
from types import SimpleNamespace

import pytest

from foveal.agent.endpoint import Endpoint
from foveal.errors import InputError
from foveal.measure.fixtures import built_in, draw, read_fixtures
from foveal.measure.probes import Probed
from foveal.measure.probes.lookups import LENGTHS, lookup_conditions
from foveal.measure.rates import Rate
from foveal.measure.trials import RunTotals, in_rounds, scored, seeded
from foveal.measure.trials.asking import Sampling
from foveal.measure.trials.grading import kind_of
from foveal.measure.trials.runner import Runner
from foveal.meter.tokens import count_text
from foveal.render.page import html
from foveal.render.probe import finding, probe_document
from tests.support import probes as models
from tests.support.provider import Provider, Status

KINDS = built_in().lookup
FIXTURE = """version = 1
[[lookup]]
record = "Café {key} sits at {value}."
key = "C###"
value = "T###"
questions = ["Where is {key}?"]
"""


def curve_of(script, probe, rounds=6, faults=()):
    conditions = lookup_conditions(probe, KINDS, rounds, 0, Sampling(), (2, 30))
    with Provider(script) as provider, Endpoint(provider.url, "chat", "scripted", retries=0) as endpoint:
        provider.fail(*faults)
        results = Runner(endpoint, concurrency=1).run(in_rounds(conditions))
    return {row.condition: row for row in scored(conditions, results)}


def prompts(probe, rounds, seed):
    return [trial.inputs()[0] for trial in in_rounds(lookup_conditions(probe, KINDS, rounds, seed, Sampling()))]


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("KD-311", "right"),
        ("It is in locker kd-311.", "right"),
        ("KD\u2011311", "right"),
        ("在KD-311里", "right"),
        ("AB-171", "neighbour"),
        ("KD-311 or AB-171", "neighbour"),
        ("KD-311, or else KD-312", "other"),
        ("KD-3110", "other"),
        ("ZZ-999", "other"),
        ("Unknown", "abstained"),
        ("", "abstained"),
        ("I don't know.", "abstained"),
        ("unknown, perhaps KD-999", "other"),
    ],
)
def test_grading(answer, verdict):
    assert kind_of(answer, "KD-311", ["AB-171"]) == verdict


def test_accents_match_however_they_are_composed():
    assert kind_of("Z\u00fcrich", "Zu\u0308rich") == "right"


def test_a_value_is_not_found_inside_a_longer_one():
    assert kind_of("New York", "York", ["New York"]) == "neighbour"
    assert kind_of("New York", "New York", ["York"]) == "right"


@pytest.mark.parametrize("probe", ["position", "length", "interference"])
@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (models.careful, "right"),
        (lambda request: models.reply("unknown"), "abstained"),
        (lambda request: models.reply("made-up-0"), "other"),
    ],
)
def test_each_scripted_model_gets_its_verdict(probe, script, verdict):
    assert {marks.rate(verdict) for marks in curve_of(script, probe, 2).values()} == {Rate(2, 2)}


@pytest.mark.parametrize("probe", ["position", "length"])
def test_a_model_that_reads_the_next_line_is_caught(probe):
    curve = curve_of(models.off_by_one, probe, 2)
    assert {marks.rate("neighbour") for name, marks in curve.items() if name != "control"} == {Rate(2, 2)}


def test_a_sag_in_the_middle_shows_and_the_control_does_not():
    curve = curve_of(models.lost_in_the_middle, "position")
    right = {int(place): marks.rate("right").hits for place, marks in curve.items() if place != "control"}
    assert right == {1: 6, 4: 6, 7: 6, 10: 0, 13: 0, 16: 0, 19: 6, 22: 6, 25: 6}
    assert curve["control"].rate("right") == Rate(6, 6)
    assert "beyond noise" in finding("position", curve)
    assert "within noise" in finding("position", curve_of(models.careful, "position", 1))


def test_a_model_that_fails_the_control_is_told_so():
    for script, fails in ((models.careful, False), (lambda request: models.reply("unknown"), True)):
        probed = Probed("a-model", 0, RunTotals(), list(curve_of(script, "position", 1).values()))
        assert ("fails the control" in html(probe_document(probed))) == fails


def test_a_failed_call_is_in_no_rate():
    control = curve_of(models.careful, "position", 2, [Status(500)])["control"]
    assert (control.rate("right"), control.errors) == (Rate(1, 1), 1)


def test_lists_have_their_length_and_one_answer():
    for length, prompt in zip(LENGTHS * 6, prompts("length", 6, 0), strict=True):
        values, _ = models.records_in(SimpleNamespace(text=prompt))
        assert len(values) == len(set(values)) == length


@pytest.mark.parametrize("probe", ["position", "length"])
def test_each_list_of_a_round_begins_with_the_one_before(probe):
    lists = [case.partition("\n\n")[0] for case in prompts(probe, 1, 0)]
    assert all(later.startswith(earlier) for earlier, later in pairwise(lists))


def test_decoys_vary_and_the_size_does_not():
    for number in range(len(KINDS)):
        _, *cases = prompts("interference", 1, number)
        sizes = [count_text(case) for case in cases]
        assert max(sizes) - min(sizes) < 0.04 * max(sizes)
        opening = KINDS[number].record.partition("{value}")[0].partition("{key}")[0]
        assert [case.count(f"\n{opening}") - 1 for case in cases] == [0, 3, 10, 20, 39]


def test_more_rounds_keep_the_earlier_ones_and_seeds_differ():
    few, many, other = (prompts("position", *given) for given in ((2, 0), (4, 0), (2, 6)))
    assert few == many[: len(few)]
    assert not set(few) & set(other)


def test_built_in_facts_have_six_phrasings():
    assert {len(set(fact.questions)) for fact in built_in().fact} == {6}


def test_a_file_from_windows_reads_the_same(tmp_path):
    (clean := tmp_path / "a.toml").write_bytes(FIXTURE.encode())
    (windows := tmp_path / "b.toml").write_bytes(FIXTURE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_fixtures([windows]) == read_fixtures([clean])
    assert read_fixtures([clean]).lookup[0].line("{value}", "{key}") == "Café {value} sits at {key}."


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "Upgrade"),
        ("version = 1", "", "version"),
        ("questions", "question", "unknown field `question`"),
        ("at {value}", "at", r"needs both .* `lookup\[0\]`"),
        ("is {key}", "is it", "needs {key}"),
        ('"T###"', "[]", r"lookup\[0\].value"),
        ("[[lookup]]", "[[lookup]", "not valid TOML"),
    ],
)
def test_a_bad_fixture_names_its_fault(tmp_path, old, new, message):
    (file := tmp_path / "a.toml").write_bytes(FIXTURE.replace(old, new).encode())
    with pytest.raises(InputError, match=message):
        read_fixtures([file])


@pytest.mark.parametrize("choices", ["T#", ("a", "A ", *"bcdefghij")])
def test_too_few_choices_are_refused(choices):
    assert len(set(draw(choices, 10, seeded()))) == 10
    with pytest.raises(InputError, match="gives 10 different texts, but 11"):
        draw(choices, 11, seeded())
