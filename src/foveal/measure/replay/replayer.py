"""Replays a recording under a policy, through the same `Context` that live calls use, on the log's own clock.

The recorded replies stay as they were, whatever a view leaves out. So a replay shows what would have been sent and
what that would have cost, but not what the model would then have done.
"""

from collections.abc import Callable, Generator, Sequence
from functools import cached_property, lru_cache
from itertools import count, islice
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from foveal.context import Context, Prepared
from foveal.curate.policies import NEED_A_MODEL, POLICIES
from foveal.curate.settings import Pin
from foveal.curate.turn import Policy, Summariser
from foveal.errors import InputError
from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.hindsight import Quote, hindsight, out_of_view
from foveal.measure.replay.advice import paid_for, swept
from foveal.measure.replay.estimates import estimate
from foveal.measure.replay.policies import WatchedSummariser, find_policy
from foveal.measure.replay.simulation import Sending, Simulation, cache_of, gets_summaries, summary_size
from foveal.measure.replay.sketch import Sketch, continued, sketch_of
from foveal.measure.replay.values import BASELINE, Choice, CutDetail, Paid, PolicyRun, Replayed, Setup, Shown
from foveal.measure.replay.views import Requests, ViewPart, ViewReader, ViewTracker, tokens_of
from foveal.meter.models import model_named
from foveal.meter.tokens import count_text
from foveal.signals.segments import Segment, segments_of
from foveal.wire.formats import COMMON_API, write_request
from foveal.wire.model import Call, Json, Message, Request, Text

PASTE_TOKENS = 300
"""A longer message from the user is taken to be pasted bulk, which a policy may shorten."""

Progress: TypeAlias = Callable[[], object]
_CUTS_KEPT = 40
_ANY_WINDOW = 10**9  # The recorded calls did fit, whatever the model's listed window.
_CLEARED = "Part of the history was cleared without a record, so less was sent than the policy full sends here."


class Sent(Struct, frozen=True):
    call: RecordedCall
    prepared: Prepared


class Replayer:
    """One recording, ready to be replayed any number of times. Labels and counts are worked out once."""

    def __init__(self, recording: Recording, *, is_continued: bool = False) -> None:
        self.recording, self._is_continued = recording, is_continued
        self.requests, self.views = Requests(recording), ViewReader(recording)
        self.calls = [call for call in recording.calls if self.requests.has_prompt(call)]
        """The calls that can be replayed: a log may lack what came before the first reply."""

    @cached_property
    def omitted(self) -> int:
        """Tokens that the provider billed and the log does not hold, going by the first call that has usage."""
        for call in self.calls:
            if call.usage and not call.curated:
                return max(0, call.usage.input - tokens_of(self.views.pieces(self.requests.body(call)), call))
        return 0

    @cached_property
    def padding(self) -> int:
        """`omitted`, in the counter's tokens."""
        return round(self.omitted / model_named(self.calls[0].model).density)

    @cached_property
    def sketch(self) -> Sketch:
        view, prompts = ViewTracker(self.views), []
        for call in self.calls:
            view.follow(self.requests.body(call, padding=self.padding))
            prompts.append(round(model_named(call.model).density * view.tokens))
        recording, density = replace(self.recording, calls=tuple(self.calls)), model_named(self.calls[0].model).density
        sizes = [round(density * piece.tokens) for piece in self.views.recorded]
        quotes = hindsight(recording, [piece.text for piece in self.views.recorded])
        spoken = {at for _, at in self._said}
        return sketch_of(recording, prompts, sizes, spoken, is_continued=self._is_continued).quoting(quotes)

    def play(
        self,
        policy: str | Policy,
        setup: Setup,
        summarise: Summariser | None = None,
        *,
        pins: Sequence[tuple[int, Pin]] = (),
        endings: Sequence[Message] = (),
        window: int | None = _ANY_WINDOW,
    ) -> Generator[Sent, None, None]:
        """Each call in turn, fit to be sent: no summary is assumed. A summariser's failure is raised.

        A pin holds from the first call whose prompt has the message at its index. With `endings`, the last call forks:
        it is made once with each of them added. A `window` of None is the model's own.
        """
        engine = _Engine(self, policy, setup, summarise, window)
        with engine.context:
            for call, sized in zip(self.calls, self.sketch.calls, strict=True):
                pinned = [pin for at, pin in pins if at < call.prompt_end] if pins else None
                for ending in endings if endings and call is self.calls[-1] else [None]:
                    yield Sent(call, engine.curate(self.requests.body(call, ending, self.padding), pinned))
                engine.now += sized.pause

    def run(
        self,
        policy: str | Policy = "foveal",
        setup: Setup = Setup(),  # noqa: B008 (it is frozen)
        summarise: Summariser | None = None,
        progress: Progress | None = None,
        *,
        with_cuts: bool = False,
    ) -> PolicyRun:
        """Where the policy would ask the conversation's model for a summary, filler of that size is paid for."""
        name = policy if isinstance(policy, str) else getattr(policy, "__name__", "custom")
        if policy in (BASELINE, POLICIES[BASELINE]):  # The engine would have nothing to do.
            run, said = self.estimate(BASELINE, setup), len(self._words)
            return replace(run, score=replace(run.score, said=said, kept=said))
        engine = _Engine(self, policy, setup, summarise, cuts=_CUTS_KEPT * with_cuts)
        simulation, steps = Simulation(self.sketch, engine, setup, self.budget(setup)), []
        with engine.context:
            for step in simulation:
                steps.append(step)
                if progress:
                    progress()
        unsure = [Quote(words, 0) for words, source in self._words if not engine.view.holds(source)]
        said, lost = len(self._words), len(out_of_view(unsure, engine.view.texts))
        score = replace(simulation.score, said=said, kept=said - lost, faults=len(engine.faults))
        return PolicyRun(name, self.budget(setup), score, tuple(steps), "".join(engine.faults[:1]), tuple(engine.cuts))

    def estimate(self, policy: str, setup: Setup) -> PolicyRun:
        return estimate(self.sketch, policy, setup, self.budget(setup))

    def show(self, index: int, policy: str | Policy, setup: Setup, summarise: Summariser | None = None) -> Shown:
        """`calls[index]`, after replaying all before it."""
        engine, call = _Engine(self, policy, setup, summarise, last=index), self.calls[index]
        with engine.context:
            step = next(islice(Simulation(self.sketch, engine, setup, self.budget(setup)), index, None))
            explanation = engine.session.explain()
        body = self.requests.unpadded(engine.body, call, self.padding)
        return Shown(self.recording.name, body, explanation, step.missing)

    def budget(self, setup: Setup) -> int:
        model = self.recording.calls[0].model
        return setup.budget_for(model) or default_budget(model)

    @cached_property
    def _said(self) -> list[tuple[str, int]]:
        """The user's words, also those that came in a tool's result, each with the index of its message."""
        calls: dict[str, Segment] = {}
        said = []
        for at, message in enumerate(self.recording.messages[: self.calls[-1].prompt_end]):
            for each in segments_of(message, 0, 0, calls.get):
                if isinstance(each.source, Call):
                    calls[each.source.id] = each
                said += [(each.text[start:end].strip(), at) for start, end in each.users_spans]
        return said

    @cached_property
    def _words(self) -> list[tuple[str, ViewPart]]:
        return [(words, self.views.recorded[at]) for words, at in self._said if count_text(words) <= PASTE_TOKENS]


class _Engine:
    """A `Context` on the log's clock, as a simulation's sender."""

    def __init__(
        self,
        replayer: Replayer,
        policy: str | Policy,
        setup: Setup,
        summarise: Summariser | None,
        window: int | None = _ANY_WINDOW,
        *,
        cuts: int = 0,
        last: int | None = None,
    ) -> None:
        """The first `cuts` cuts are described. No summary follows the call `last`, so that it can be explained."""
        self._replayer, self._most_cuts, self._last = replayer, cuts, last
        self._watched = WatchedSummariser(summarise) if summarise else None
        self._summary = summary_size(replayer.sketch, replayer.budget(setup)) * gets_summaries(replayer.sketch, setup)
        self._index = self._summarised = 0
        self.now, self.view = 0.0, ViewTracker(replayer.views)
        self.faults, self.cuts = list[str](), list[CutDetail]()
        self.context = Context(
            budget=replayer.budget(setup),
            clock=lambda: self.now,
            policy=policy,
            summarise=self._watched,
            shares=setup.shares,
            tuning=setup.tuning,
            caps=setup.caps,
            pins=setup.pins,
            effects=setup.effects,
            cache=cache_of(replayer.calls[0].model, replayer.sketch, setup),
            window=window,
        )

    def curate(self, body: Json, pins: Sequence[Pin] | None = None) -> Prepared:
        self.session = self.context.session(body, api=self._replayer.recording.api)
        prepared = self.session.curate(pins)
        if self._watched:
            self._watched.check()
        return prepared

    def send(self, index: int, idle: float) -> Sending:
        replayer, view, call = self._replayer, self.view, self._replayer.sketch.calls[index]
        self._index, self.now = index, self.now + idle
        prepared = self.curate(replayer.requests.body(call.recorded, padding=replayer.padding))
        self.body, account = prepared.body, prepared.account
        change, density = view.follow(self.body), model_named(call.recorded.model).density
        if change.dropped and len(self.cuts) < self._most_cuts:
            self.cuts.append(replayer.views.cut(index, account.cut, change, density))
        self.faults += filter(None, [account.fault])
        self._account = account
        summary = account.ledger_tokens if self._watched and account.summary_tokens > self._summarised else 0
        self._summarised = account.summary_tokens
        # A quote whose source is still there needs no search.
        doubtful = [quote for quote in call.quotes if not view.holds(replayer.views.recorded[quote.source])]
        missing = out_of_view(doubtful, view.texts) if doubtful else []
        tokens, shared = round(density * view.tokens), round(density * change.shared)
        return Sending(tokens, shared, bool(change.dropped), missing, summary)

    def summarise(self, *, in_a_pause: bool) -> int:
        if not self._summary or self._watched or self._account.fault or self._index == self._last:
            return 0
        if not (self.session.wants_summary(in_a_pause=True) if in_a_pause else self._account.wants_summary):
            return 0
        self.session.assume_summary(self._summary)
        return self._summary


@lru_cache(maxsize=256)
def default_budget(model: str) -> int:
    """Whatever a live call to the model would get."""
    with Context() as context:
        hello = Request(COMMON_API, model, (), (), (Message("user", (Text("Hello"),)),))
        return context.curate(write_request(hello)).account.budget


def replay_log(
    recordings: Sequence[Recording],
    policies: Sequence[str],
    setup: Setup,
    summarise: Summariser | None = None,
    progress: Progress | None = None,
    *,
    estimated: Sequence[str] = (),
    choices: Sequence[Choice] = (),
    cuts_of: str = "",
) -> list[Replayed]:
    """Each recording under the baseline, each policy and each choice. The cuts of the policy `cuts_of` are described.

    Policies go by name, which can be sent to another process. Those that are `estimated` do without the engine.
    """

    def run(replayer: Replayer, name: str) -> PolicyRun:
        if name in estimated:
            return replayer.estimate(name, setup)
        made = replayer.run(find_policy(name), setup, _summariser(name, summarise), progress, with_cuts=name == cuts_of)
        return replace(made, policy=name)

    counter, found = count(1), list[Replayed]()
    for recording, is_continued in zip(recordings, continued(recordings), strict=True):
        numbers = {id(call): next(counter) for call in recording.calls}
        if not (replayer := Replayer(recording, is_continued=is_continued)).calls:
            continue
        runs = {name: run(replayer, name) for name in dict.fromkeys((BASELINE, *policies))}
        cleared = [_CLEARED] * any(call.after_unlogged_cut for call in recording.calls)
        replayed = Replayed(
            name=recording.name,
            source=recording.source,
            model=replayer.calls[-1].model,
            omitted=replayer.omitted,
            runs=runs,
            numbers=tuple(numbers[id(call)] for call in replayer.calls),
            choices=swept(replayer.sketch, setup, replayer.budget(Setup()), choices, runs),
            client=recording.client,
            gaps=(*(gap.reason for gap in recording.gaps), *cleared),
            paid=Paid() if found else paid_for(recordings),
        )
        found.append(replayed)
    if not found:
        raise InputError("There are no messages to replay. Traces hold them only if content is recorded.")
    return found


def show_call(
    recordings: Sequence[Recording], number: int, policy: str, setup: Setup, summarise: Summariser | None = None
) -> Shown:
    """Calls are numbered from 1, through the recordings in order."""
    calls = [(recording, call) for recording in recordings for call in recording.calls]
    if not 1 <= number <= len(calls):
        raise InputError(f"There is no call {number}. This log has calls 1 to {len(calls)}.")
    recording, call = calls[number - 1]
    replayer = Replayer(recording)
    if call not in replayer.calls:
        raise InputError(f"The log does not hold the prompt of call {number}.")
    return replayer.show(replayer.calls.index(call), find_policy(policy), setup, _summariser(policy, summarise))


def _summariser(policy: str, summarise: Summariser | None) -> Summariser | None:
    if policy not in NEED_A_MODEL or summarise is None:
        return None

    def explained(prompt: str) -> str:
        try:
            return summarise(prompt)
        except Exception as error:
            raise InputError(f"The model failed to summarise for the policy {policy}: {error}") from None

    return explained
