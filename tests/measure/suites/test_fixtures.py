import re
from collections import Counter
from pathlib import Path
from random import Random

import msgspec
import pytest

from foveal.errors import InputError
from foveal.measure.fixtures import drawn, read_fixtures
from foveal.measure.fixtures.format import Fixture
from foveal.measure.suites import SUITES
from foveal.measure.suites.curated import Curated
from foveal.measure.suites.suite import Scale, suite_rows
from foveal.measure.suites.work import more_work
from foveal.measure.trials import scored
from foveal.measure.trials.grading import Words
from tests.support.suites import BUILT_IN, condition_of

MANUAL = Path(__file__).parents[3] / "docs" / "eval.md"
CORPUS = 'version = 1\n[[memory]]\nrecords = {a = "Port 80."}\nquestions = [{ask = "Port?", needs = ["a"]}]\n'


def read(tmp_path, text):
    (path := tmp_path / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_fixtures([path])


def test_the_built_in_fixtures_have_the_stated_sizes():
    assert [len(each.records) for each in (*BUILT_IN.tools, *BUILT_IN.isolate, *BUILT_IN.ablations)] == [50, 30, 14]
    assert {len(question.needs) for question in BUILT_IN.tools[0].questions} == {3}
    assert {len(question.needs) for question in BUILT_IN.isolate[0].questions} == {2}
    assert {(len(story.facts), len(story.disposable)) for story in BUILT_IN.compress} == {(7, 3)}
    assert Counter(clue.role for clue in BUILT_IN.ablations[0].records)["evidence"] == 3


def test_every_draw_is_whole_and_its_answers_are_in_its_records():
    for section in msgspec.structs.astuple(BUILT_IN):
        for fixture in (drawn(each, Random(0)) for each in section if isinstance(each, Fixture)):
            assert not re.search(r"\$(?!nonce)\w", repr(fixture))
            for question in getattr(fixture, "questions", ()):
                assert Words(" ".join(fixture.records[name] for name in question.needs)).has_all(question.answer or ())


def test_no_fact_can_pass_as_kept_by_appearing_elsewhere():
    work = "\n".join(turn.text for turn in more_work(150_000, 150_000, Random(0)))
    for story in (drawn(each, Random(seed)) for each in BUILT_IN.compress for seed in range(3)):
        background = Words(f"{story.task}\n{work}")
        assert [
            fact.kind for fact in story.facts if fact.keep[0] in background or fact.keep[0] in Words(fact.ask)
        ] == []


def test_a_trial_depends_on_the_seed_and_not_on_how_many_there_are():
    def inputs(**scale):
        return condition_of("compress", "user turns", scale=Scale(**scale)).trial(1).inputs()

    assert inputs(trials=2) == inputs(trials=9)
    assert inputs(seed=0)[0] != inputs(seed=1)[0]


def test_the_manuals_examples_cover_every_suite(tmp_path):
    fixtures = read(tmp_path, "\n".join(re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)))
    planned = suite_rows(list(SUITES.values()), fixtures, Curated(budget=4_000), Scale(1, size=8_000))
    assert {condition.suite.name for condition in planned} >= SUITES.keys() - {"isolate", "end-to-end"}
    assert [
        each.error for row in scored(row.condition() for row in planned) for each in row.previews if each.error
    ] == []


def test_a_file_from_windows_reads_the_same(tmp_path):
    assert read(tmp_path, "\ufeff" + CORPUS.replace("\n", "\r\n")) == read(tmp_path, CORPUS)


def test_one_file_can_serve_the_probes_and_the_suites(tmp_path):
    both = read(tmp_path, CORPUS + '[[fact]]\nstatement = "It is {value}."\nvalue = "A#"\nquestions = ["What?"]')
    assert (both.memory, both.fact[0].value) == (read(tmp_path, CORPUS).memory, "A#")


def test_a_dollar_sign_that_names_nothing_stays(tmp_path):
    (corpus,) = read(tmp_path, CORPUS.replace("Port 80.", "$5 for $HOME on $day") + 'vary.day = ["Monday"]').memory
    assert drawn(corpus, Random(0)).records == {"a": "$5 for $HOME on Monday"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (CORPUS.replace("version = 1", "version = 2"), "is of version 2"),
        (CORPUS.replace("version = 1", ""), "has no version"),
        (CORPUS.replace('["a"]', '["b"]'), r"there is no record 'b' - at `memory\[0\]`"),
        (CORPUS.replace("needs", "need"), "unknown field `need`"),
        (CORPUS.replace("{a =", '{"../a" = "x", a ='), "matching regex"),
        (CORPUS.replace("{a =", '{A = "x", a ='), "differ only in case"),
        (CORPUS + "vary.n = {min = 2, max = 1}", "min is above max"),
        (CORPUS + "[[", "not valid TOML"),
        (CORPUS.encode("utf-16"), "not UTF-8"),
        (
            'version = 1\n[[compress]]\ntask = "Go"\nfacts = [{kind = "k", ask = "?", keep = ["a"], user = ["b"]}]',
            "lacks a phrase of `keep`",
        ),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, text)
