"""A replay as JSON. docs/replay.md describes the shape."""

from msgspec import to_builtins

from foveal.measure.replay.advice import advise, saving_of
from foveal.measure.replay.values import BASELINE, Comparison, Replayed, Score, Shown
from foveal.render.replay import words
from foveal.wire.model import Json

VERSION = 1


def comparison_data(comparison: Comparison) -> Json:
    scores, advice = comparison.scores, advise(comparison)
    saving, runs = saving_of(comparison), comparison.replays[0].runs
    return {
        "version": VERSION,
        "name": comparison.name,
        "verdict": saving and to_builtins(words.verdict(saving)),
        "saving": to_builtins(saving),
        "policies": [
            _score(policy, score, scores[BASELINE]) | {"is_estimate": runs[policy].is_estimate}
            for policy, score in scores.items()
        ],
        "worst": _worst(comparison),
        "choices": [
            _score(choice.policy, score, scores[BASELINE]) | to_builtins(choice)
            for choice, score in comparison.choices.items()
        ],
        "advice": advice and to_builtins(advice.choice) | to_builtins(words.ending(comparison)),
        "needs_model": list(comparison.needs_model),
        "conversations": [_conversation(each) for each in comparison.replays],
        "notes": words.notes(comparison),
        "problems": words.warnings(comparison),
    }


def shown_data(shown: Shown) -> Json:
    return {"version": VERSION, **to_builtins(shown)}


def _worst(comparison: Comparison) -> Json:
    policy = words.featured(comparison)
    replayed, ratio = comparison.worst(lambda each: each.runs[policy].score)
    return {"policy": policy, "name": replayed.name, "path": replayed.path, "bill_ratio": ratio}


def _conversation(replayed: Replayed) -> Json:
    baseline = replayed.runs[BASELINE]
    return {
        "name": replayed.name,
        "path": replayed.path,
        "source": replayed.source,
        "model": replayed.model,
        "budget": baseline.budget,
        "call_numbers": list(replayed.numbers),
        "omitted_tokens": replayed.omitted,
        "policies": [
            _score(policy, run.score, baseline.score) | {"steps": to_builtins(run.steps)}
            for policy, run in replayed.runs.items()
        ],
    }


def _score(policy: str, score: Score, baseline: Score) -> Json:
    return {
        "policy": policy,
        **to_builtins(score),
        "dollars": score.price,
        "bill_ratio": score.against(baseline),
        "starved_share": score.starved_share,
        "kept_share": score.kept_share,
    }
