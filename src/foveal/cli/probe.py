"""`foveal probe`: measure how position, length, decoys and cuts affect a model."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from foveal.agent.endpoint import Endpoint
from foveal.cli import flags, inputs, output
from foveal.cli import trials as trial_flags
from foveal.cli.flags import positive, tokens
from foveal.cli.settings import Settings, load
from foveal.curate.policies import POLICIES
from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.fixtures import built_in, read_fixtures
from foveal.measure.fixtures.format import Fixtures
from foveal.measure.probes import Probed
from foveal.measure.probes.handover import HandoverProbe
from foveal.measure.probes.lookups import LENGTHS, LOOKUP_PROBES, lookup_conditions
from foveal.measure.probes.retention import retention_condition, strategies
from foveal.measure.probes.stories import Audience, Story, example_story, planted_story, story_within
from foveal.measure.replay.policies import runnable
from foveal.measure.replay.values import Setup
from foveal.measure.trials.asking import Sampling
from foveal.meter.models import model_named
from foveal.render.probe import probe_data, probe_document

PROBES = (*LOOKUP_PROBES, "retention")
HANDOVER = "handover"
_MOST_RECORDS = 100_000
_MOST_HISTORY = 150_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no model, retention still reports what is in view. handover runs only when it is named, and alone. "
        "Exits 1 if a trial got no answer."
    )
    flags.add_any_of(parser, "probe", (*PROBES, HANDOVER))
    add = parser.add_argument
    add("--fixtures", type=Path, metavar="FILE", help="your own records and facts, as TOML")
    lengths = ",".join(map(str, LENGTHS))
    add("--lengths", type=_lengths, default=LENGTHS, metavar="LIST", help=f"records in a list ({lengths})")
    flags.add_outputs(parser)
    add = parser.add_argument_group("retention and handover").add_argument
    add("--log", type=Path, metavar="FILE", help="your own conversation, which --model is then sent")
    add("--budget", type=tokens, metavar="TOKENS", help="the most to send on a call (example: 32k; log: up to 100k)")
    add("--history", type=tokens, metavar="TOKENS", help="handover stops the log here (150k, or 3/4 of the window)")
    add("--policy", dest="policies", action="append", metavar="NAMES", help="as in `foveal replay` (default: all)")
    add("--policies-only", action="store_true", help="leave out the pins and the sub-agent")
    add("--stories", type=positive, default=1, metavar="N", help="seeds to replay, in place of --trials (1)")
    trial_flags.add_arguments(parser, trials=20)
    add = parser.add_argument_group("replies").add_argument
    add("--max-tokens", type=positive, default=Sampling().max_tokens, metavar="N", help="the longest (%(default)s)")
    add("--temperature", type=flags.number_up_to(2), metavar="T", help="default: the server's")


def run(args: argparse.Namespace) -> int:
    settings = load(args)
    fixtures = read_fixtures([args.fixtures] if args.fixtures else [])
    if args.fixtures and not (fixtures.lookup or fixtures.fact):
        raise InputError(f"{args.fixtures} has no [[lookup]] and no [[fact]].")
    named = args.probes or (["retention"] if args.log else PROBES)
    wanted = [probe for probe in (*PROBES, HANDOVER) if probe in named]
    # A model named in a settings file is no consent to send it a log.
    endpoint = None if args.log and not (args.model or args.url) else trial_flags.endpoint_for(settings)
    _check(args, wanted, endpoint)
    with endpoint or nullcontext():
        if endpoint and HANDOVER in wanted:
            probed = _handed_over(args, settings, endpoint)
        else:
            probed = _probed(args, settings, fixtures, wanted, endpoint)
    if probed is None:
        return 0
    output.show(args, lambda: probe_data(probed), lambda: probe_document(probed))
    return 0 if probed.is_sound else 1


def _check(args: argparse.Namespace, wanted: list[str], endpoint: Endpoint | None) -> None:
    if HANDOVER in wanted and (len(wanted) > 1 or args.fixtures or args.stories > 1):
        raise InputError("handover runs alone, on its own questions. Leave out other probes, --fixtures and --stories.")
    if args.log and not {"retention", HANDOVER} & {*wanted}:
        raise InputError("Only the retention probe and the handover probe read --log.")
    if not endpoint and (args.estimate or "retention" not in wanted):
        raise InputError(f"{'--estimate' if args.estimate else wanted[0]} needs a model. Name one with --model.")
    output.check_page(args.html, args.log, args.fixtures, args.resume)


def _probed(
    args: argparse.Namespace, settings: Settings, fixtures: Fixtures, wanted: list[str], endpoint: Endpoint | None
) -> Probed | None:
    """None under `--estimate`."""
    curves, sampling = [probe for probe in wanted if probe != "retention"], Sampling(args.max_tokens, args.temperature)
    lookups, conditions = fixtures.lookup or built_in().lookup, []
    for probe in curves if endpoint else ():
        conditions += lookup_conditions(probe, lookups, args.trials, args.seed, sampling, args.lengths)
    policies, waiting = runnable(flags.names(args.policies) or POLICIES, has_model=bool(endpoint))
    stories = _stories(args, fixtures, endpoint) if "retention" in wanted else []
    setup = _setup(args, settings)
    for strategy in strategies(policies, only=args.policies_only) if stories else ():
        conditions.append(retention_condition(stories, strategy, setup, sampling))
    if not (found := trial_flags.run_conditions(conditions, endpoint, args)):
        return None
    (scores, totals), unmeasured = found, () if endpoint else (*curves, "answers in retention")
    return Probed(endpoint.model if endpoint else "", args.seed, totals, scores, stories, unmeasured, waiting)


def _stories(args: argparse.Namespace, fixtures: Fixtures, endpoint: Endpoint | None) -> list[Story]:
    audience = Audience(endpoint.api, endpoint.model) if endpoint else Audience()
    seeds = range(args.seed, args.seed + args.stories)
    if not args.log:
        return [example_story(seed, audience, fixtures.fact) for seed in seeds]
    longest = _longest(args.log)
    return [planted_story(longest, seed, audience, fixtures.fact) for seed in seeds]


def _handed_over(args: argparse.Namespace, settings: Settings, endpoint: Endpoint) -> Probed | None:
    """None under `--estimate`. The model must read the whole story to write questions, and have room to reply."""
    window = model_named(endpoint.model).window
    history = args.history or min(_MOST_HISTORY, window * 3 // 4 if window else _MOST_HISTORY)
    story = story_within(_longest(args.log), history, Audience(endpoint.api, endpoint.model))
    policies, _ = runnable(flags.names(args.policies) or POLICIES, has_model=True)
    setup, sampling = _setup(args, settings), Sampling(args.max_tokens, args.temperature)
    held = trial_flags.run_stages(HandoverProbe(story, policies, setup, args.trials, sampling).run, endpoint, args)
    return Probed(endpoint.model, args.seed, totals=held[1], handover=held[0]) if held else None


def _setup(args: argparse.Namespace, settings: Settings) -> Setup:
    """A probe has one budget, whichever model wrote the log."""
    return replace(inputs.setup(settings, is_example=not args.log), budgets={})


def _longest(log: Path | None) -> Recording:
    return max(inputs.recordings([log] if log else []), key=lambda recording: len(recording.calls))


def _lengths(text: str) -> list[int]:
    lengths = sorted(set(map(positive, flags.names([text]) or [text])))
    if lengths[-1] > _MOST_RECORDS:
        raise argparse.ArgumentTypeError(f"a list may have at most {_MOST_RECORDS:,} records")
    return lengths
