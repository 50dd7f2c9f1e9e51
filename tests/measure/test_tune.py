import tomllib
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from foveal.cli.settings import Settings
from foveal.curate.settings import Shares, Tuning
from foveal.errors import InputError
from foveal.logs.example import example
from foveal.measure.batch import Outcome
from foveal.measure.rates import Rate
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay.values import Score
from foveal.measure.tune import tune
from foveal.measure.tune.changes import Change, as_toml, changes_to, differences
from foveal.measure.tune.corpus import TuningLogs, split
from foveal.measure.tune.guardrails import Figures, figures_of, objection
from foveal.wire.model import Usage

START = Setup(20_000, tuning=Tuning(depth=0.4, recent=0.1))
DEPTH, RECENT = Change("tuning.depth", 0.2), Change("tuning.recent", 0.05)


def figures(bill=100, starved=10, **others):
    return Figures(Score(calls=1_000, bill=bill, quoting=1_000, starved=starved, **others))


class Scripted:
    """A corpus whose figures are a function of the side, and of the names of the changed settings."""

    def __init__(self, script):
        self.script, self.problems, self.asked = script, [], []

    def each(self, job, families):
        (side,) = families
        self.asked += [(side, len(differences(START, setup))) for setup in job.args[0]]
        return [[self.script(side, set(differences(START, setup))) for setup in job.args[0]]]


def tuned_by(script, changes=(DEPTH, RECENT), aside=frozenset({"aside"})):
    return tune(Scripted(script), ({"choosing"}, aside), START, changes)


def test_savings_add_up_and_the_set_aside_has_no_say():
    corpus = Scripted(lambda side, changed: figures(100 - 10 * len(changed)))
    tuned = tune(corpus, ({"choosing"}, {"aside"}), START, (DEPTH, RECENT))
    assert differences(START, tuned.settings) == {"tuning.depth": 0.2, "tuning.recent": 0.05}
    assert corpus.asked == [*(("choosing", count) for count in (0, 1, 1, 2)), ("aside", 0), ("aside", 2)]


def test_a_saving_that_costs_recall_is_shown_and_not_taken():
    tuned = tuned_by(lambda side, changed: figures(50, 30) if DEPTH.name in changed else figures(100 - len(changed)))
    assert [each.objection for each in tuned.alone] == ["recall falls", ""]
    assert differences(START, tuned.settings) == {"tuning.recent": 0.05}


def test_small_losses_may_not_add_up():
    tuned = tuned_by(lambda side, changed: figures(100 - 10 * len(changed), 10 + 4 * len(changed)))
    assert len(differences(START, tuned.settings)) == 1


@pytest.mark.parametrize(
    ("elsewhere", "reason"),
    [(figures(80, 25), "recall falls"), (figures(99.8), "too little"), (figures(101), "costs more")],
)
def test_what_holds_only_where_it_was_chosen_is_refused(elsewhere, reason):
    tuned = tuned_by(lambda side, changed: figures() if not changed else elsewhere if side == "aside" else figures(80))
    assert reason in tuned.objection
    assert tuned.settings == START != tuned.proposed


def test_nothing_is_advised_unchecked():
    tuned = tuned_by(lambda side, changed: figures(100 - 10 * len(changed)), aside=frozenset())
    assert (tuned.settings, "unchecked" in tuned.objection) == (START, True)


def test_the_budget_is_never_raised():
    tuned = tuned_by(lambda side, changed: figures(100 - 10 * len(changed)), [Change("budget", 30_000)])
    assert (tuned.settings, tuned.alone[0].objection) == (START, "above your budget")


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (figures(kept=4), "loses the user's words"),
        (figures(kept=5, over=1), "over its budget"),
        (figures(kept=5, faults=1), "a log failed"),
        (replace(figures(kept=5), facts=Rate(17, 18)), "loses facts"),
        (replace(figures(kept=5), facts=Rate(18, 18), answered=Rate(20, 36)), "answers get worse"),
        (replace(figures(kept=5), facts=Rate(18, 18), answered=Rate(33, 36)), ""),
    ],
)
def test_each_guardrail(new, reason):
    old = replace(figures(kept=5), facts=Rate(18, 18), answered=Rate(34, 36)) if new.facts.trials else figures(kept=5)
    assert objection(new, old, 0.01) == reason


def test_every_setting_is_tried_and_its_toml_reads_back():
    changes = changes_to(START)
    fields = {*Shares.__struct_fields__, *Tuning.__struct_fields__, "budget"}
    assert {change.name.rpartition(".")[2] for change in changes} == fields
    for setup in (change.on(START) for change in changes):
        read = msgspec.convert(tomllib.loads(as_toml(setup, START)), Settings)
        assert (read.budget, read.shares, read.tuning) == (setup.budget, setup.shares, setup.tuning)


def test_a_return_to_the_default_is_written_out():
    assert tomllib.loads(as_toml(Setup(), Setup(tuning=Tuning(depth=0.99)))) == {"tuning": {"depth": Tuning().depth}}


def test_settings_are_chosen_by_name():
    assert {change.name for change in changes_to(START, ["depth", "budget"])} == {"tuning.depth", "budget"}
    with pytest.raises(InputError, match="no setting 'deep'"):
        changes_to(START, ["deep"])


def test_a_third_is_set_aside_across_lengths():
    families = Counter({f"f{calls}": calls for calls in range(1, 31)})
    choosing, aside = split(families, 0)
    assert (choosing | aside, choosing & aside) == (set(families), set())
    assert sorted((families[name] - 1) // 3 for name in aside) == list(range(10))
    assert split(families, 1)[1] != aside


def test_forks_and_continuations_stay_on_one_side():
    first, second = example(0), example(1)
    fork = replace(first, name="fork", messages=first.messages[:9], calls=first.calls[:3])
    continued = replace(example(2), name="later", compacted_from="fork")
    corpus = TuningLogs(["log"], lambda job, _: [Outcome("log", job([first, fork, continued, second]))])
    assert sorted(corpus.families.values()) == [90, 183]


def test_a_budget_must_also_hold_what_the_log_omits():
    whole = example()
    short = replace(whole, calls=whole.calls[:40])
    billed = replace(short, calls=(replace(short.calls[0], usage=Usage(input=10_000)), *short.calls[1:]))
    omitted = Replayer(billed).omitted
    (live,) = figures_of([Setup(24_000)], None, billed)
    assert omitted > 5_000
    assert live.score.over == 0
    assert live.score.cuts > Replayer(short).run("foveal", Setup(24_000)).score.cuts
