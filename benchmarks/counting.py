"""How close Foveal's count of a request is to the input that the provider then billed.

Each call is counted before its usage is recorded, as in live use. A conversation's first call is left out: nothing
has calibrated it, and these logs omit the system prompt and tools. `stale` is the error of simply repeating the last
bill, which any calibration has to beat. A density is the model's tokens for each of the counter's: the median, over
steps of 500 tokens or more between user turns, of the growth in the bill over the growth in the count.
"""

from collections import defaultdict
from statistics import median

from benchmarks.run import Run
from benchmarks.timing import percentile
from foveal.context import Context
from foveal.measure.replay.views import Requests
from foveal.meter.models import model_named
from foveal.meter.sizes import count_message

UNLIMITED = 10**9
TELLING_STEP = 500


def samples(recording):
    """The model, the error, the stale error and perhaps a density, for each calibrated call."""
    requests, context, last = Requests(recording), Context(UNLIMITED, policy="full", window=UNLIMITED), None
    for call in recording.calls:
        if not (call.usage and requests.has_prompt(call)):
            continue
        body, billed = requests.body(call), call.usage.input
        context.prepare(body, api=recording.api)
        if last:
            estimate = context.explain(body, api=recording.api).account.tokens
            new = recording.messages[last.prompt_end : call.prompt_end]
            step = sum(count_message(message, call.model) for message in new)
            user_spoke = recording.source != "mini-swe-agent" and any(message.role == "user" for message in new)
            density = (billed - last.usage.input) / step if step >= TELLING_STEP and not user_spoke else None
            yield call.model, abs(estimate / billed - 1), abs(last.usage.input / billed - 1), density
        usage = {"prompt_tokens" if recording.api == "chat" else "input_tokens": billed}
        context.record(body, {"usage": usage}, api=recording.api)
        last = call


def main(run: Run) -> None:
    by_model = defaultdict(list)
    for recording in run.recordings("logs/claude-code*" if run.quick else "logs/*"):
        for model, *figures in samples(recording):
            by_model[model or "unnamed"].append(figures)
    groups = {model: rows for model, rows in sorted(by_model.items()) if len(rows) >= 10}
    print(f"{'model':<32} calls  median     p90     p99   stale  density  assumed")
    groups["all"] = [row for rows in by_model.values() for row in rows]
    for model, rows in groups.items():
        errors, stale, densities = zip(*rows, strict=True)
        shares = (
            f"{share:7.2%}" for share in (median(errors), percentile(errors, 90), percentile(errors, 99), median(stale))
        )
        seen = [density for density in densities if density is not None] if model != "all" else []
        density = f"{median(seen):8.2f} {model_named(model).density:8.2f}" if seen else ""
        print(f"{model:<32}{len(rows):6}", *shares, density)


if __name__ == "__main__":
    main(Run.from_arguments())
