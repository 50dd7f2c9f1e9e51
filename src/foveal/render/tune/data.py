"""A tuning as JSON. docs/tune.md describes the shape."""

from collections.abc import Sequence

from foveal.measure.tune.changes import as_toml, differences, values_of
from foveal.measure.tune.guardrails import Figures
from foveal.measure.tune.search import Side, Tuned
from foveal.wire.model import Json

VERSION = 1


def tune_data(name: str, tuned: Tuned, problems: Sequence[str]) -> Json:
    start = tuned.chosen_on.current
    return {
        "version": VERSION,
        "name": name,
        "accepted": not tuned.objection,
        "objection": tuned.objection,
        "toml": as_toml(tuned.settings, tuned.current),
        "current": values_of(tuned.current),
        "proposed": differences(tuned.current, tuned.proposed),
        "alone": [
            {"setting": each.change.name, "value": each.change.value, "objection": each.objection}
            | _figures(each.figures, start)
            for each in tuned.alone
        ],
        "chosen_on": _side(tuned.chosen_on),
        "set_aside": tuned.set_aside and _side(tuned.set_aside),
        "problems": list(problems),
    }


def _side(side: Side) -> Json:
    current, proposed = (_figures(each, side.current) for each in (side.current, side.proposed))
    return {"conversations": side.conversations, "current": current, "proposed": proposed}


def _figures(figures: Figures, against: Figures) -> Json:
    score = figures.score
    return {
        "calls": score.calls,
        "tokens": score.tokens,
        "bill_ratio": score.against(against.score),
        "dollars": score.price,
        "over": score.over,
        **{name: getattr(figures, name).to_json() for name in ("recall", "words", "facts", "answered")},
    }
