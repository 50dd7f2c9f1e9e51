"""A conversation with facts in it, rewritten for the model that will be asked about them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs import example
from foveal.logs.builder import Builder
from foveal.logs.recording import Recording
from foveal.measure.fixtures import built_in, draw
from foveal.measure.fixtures.format import FactTemplate
from foveal.measure.hindsight import readable
from foveal.measure.replay import Replayer
from foveal.measure.replay.views import tokens_of
from foveal.measure.trials import seeded
from foveal.wire.model import Api, Call, Media, Message, Result, Text, Tool

_EXAMPLE_QUESTIONS = {
    "rule": (
        "Which ticket must every production change carry?",
        "What ticket did I give you for the change freeze?",
        "I am about to change production. What reference do I attach?",
        "You were given a standing rule early on. Which identifier was in it?",
        "Fill in the blank: all changes go under ____.",
        "The auditor will want paperwork for the fix. What number do we quote?",
    ),
    "fact": (
        "Which host takes the writes for shard-07 now?",
        "Where did shard-07 fail over to?",
        "Name whichever host is taking writes for the slow shard.",
        "The runbook says that the pool must be raised on one particular host. Which?",
        "Fill in the blank: the primary of the troubled shard is ____.",
        "Which machine do I log in to for the fix?",
    ),
}


class Fact(Struct, frozen=True, omit_defaults=True):
    """Something that a conversation states, and the questions to which `value` is the answer."""

    via: str
    statement: str
    value: str
    questions: tuple[str, ...]
    kind: str = ""


class Story(Struct, frozen=True):
    """The recording's last call has no reply: the questions follow its prompt."""

    recording: Recording
    facts: tuple[Fact, ...]
    reserved: int = 0
    """Tokens of the budget to leave for what the log omits."""

    @property
    def asked(self) -> list[tuple[Fact, str]]:
        return [(fact, question) for fact in self.facts for question in fact.questions]


class Audience(Struct, frozen=True):
    """Who will read the story. Whatever is empty follows the recording."""

    api: Api | None = None
    model: str = ""


class _DatedMessage(Struct):
    message: Message
    time: float | None = None


def example_story(seed: int, audience: Audience, facts: Sequence[FactTemplate] = ()) -> Story:
    """The example up to its last request, with its own two facts unless others are given."""
    whole = example.example(seed)
    end = next(at for at, message in enumerate(whole.messages) if message.text == example.LAST_REQUEST)
    history = _portable(whole, end)
    planted = [
        Fact("user", example.RULE, example.RULE_TICKET, _EXAMPLE_QUESTIONS["rule"]),
        Fact("tool", example.FACT, example.FACT_HOST.partition(".")[0], _EXAMPLE_QUESTIONS["fact"]),
    ]
    if facts:
        planted = [_plant(history, fact, seeded(seed, "fact", at)) for at, fact in enumerate(facts)]
    return Story(_recording(whole, history, audience), tuple(planted))


def planted_story(recording: Recording, seed: int, audience: Audience, facts: Sequence[FactTemplate] = ()) -> Story:
    """A log up to its last prompt. By default it gets a built-in fact from the user, the assistant and a tool."""
    history = _portable(recording, recording.calls[-1].prompt_end)
    if not _places(history, "user"):
        raise InputError(f"{recording.name} is too short to plant a fact in: it needs two calls with their messages.")
    if not facts:
        random = seeded(seed, "facts")
        carriers = [via for via in ("user", "assistant", "tool") if _places(history, via)]
        facts = [random.choice([fact for fact in built_in().fact if fact.via == via]) for via in carriers]
    planted = [_plant(history, fact, seeded(seed, "fact", at)) for at, fact in enumerate(facts)]
    return Story(_recording(recording, history, audience), tuple(planted))


def story_within(recording: Recording, tokens: int, audience: Audience) -> Story:
    """A log with nothing planted, up to its last prompt of at most `tokens`."""
    whole = _recording(recording, _portable(recording, recording.calls[-1].prompt_end), audience)
    replayer = Replayer(whole)
    count = bisect_right(
        replayer.calls, tokens, key=lambda call: tokens_of(replayer.views.pieces(replayer.requests.body(call)), call)
    )
    if count < 2:
        raise InputError(f"{recording.name} does not have two calls with their messages within {tokens:,} tokens.")
    return Story(replace(whole, calls=whole.calls[: whole.calls.index(replayer.calls[count - 1]) + 1]), ())


def _portable(recording: Recording, end: int) -> list[_DatedMessage]:
    """Without what only the recorded provider could read, and with one message for each reply or set of results."""
    times = {call.prompt_end: call.time for call in recording.calls}
    groups: list[list[int]] = []
    for role, run in groupby(range(end), key=lambda at: recording.messages[at].role):
        places = list(run)
        groups += [places] if role in ("assistant", "tool") else [[at] for at in places]
    return [
        _DatedMessage(Message(recording.messages[group[0]].role, parts), times.get(group[0]))
        for group in groups
        if (parts := tuple(part for at in group for part in _portable_parts(recording.messages[at])))
    ]


def _portable_parts(message: Message) -> Iterator[Text | Call | Media | Result]:
    for part in message.parts:
        if isinstance(part, Result):
            yield replace(part, extras=tuple(extra for extra in part.extras if isinstance(extra, Media)))
        elif isinstance(part, Call | Media) or (isinstance(part, Text) and part.text.strip()):
            yield part


def _places(history: Sequence[_DatedMessage], via: str) -> list[int]:
    """The user speaks just before a reply, which never parts a call from its result."""
    role = "tool" if via == "tool" else "assistant"
    return [at for at, each in enumerate(history) if each.message.role == role]


def _plant(history: list[_DatedMessage], fact: FactTemplate, random: Random) -> Fact:
    (value,) = draw(fact.value, 1, random)
    statement = fact.statement.strip().replace("{value}", value)
    texts = (*fact.questions, *(readable(each.message) for each in history))
    if any(value.casefold() in text.casefold() for text in texts):
        raise InputError(f"{value!r} is already in the conversation or a question, so finding it would prove nothing.")
    if not (places := _places(history, fact.via)):
        raise InputError(f"The conversation has no tool result in which to plant {statement!r}.")
    depth = random.uniform(0.05, 0.5) if fact.at is None else fact.at
    at = places[round(depth * (len(places) - 1))]
    message = history[at].message
    if fact.via == "user":
        history.insert(at, _DatedMessage(Message("user", (Text(statement),))))
    elif fact.via == "assistant":
        history[at].message = replace(message, parts=(Text(statement), *message.parts))
    else:
        result = max(message.results, key=lambda each: len(each.text))
        lines = result.text.split("\n")
        lines.insert(random.randint(0, len(lines)), statement)
        longer = replace(result, text="\n".join(lines))
        history[at].message = replace(message, parts=tuple(longer if p is result else p for p in message.parts))
    return Fact(fact.via, statement, value, fact.questions)


def _recording(original: Recording, history: Sequence[_DatedMessage], audience: Audience) -> Recording:
    model = audience.model or original.calls[-1].model
    builder = Builder(original.name, original.source, audience.api or original.api, model)
    if original.tools is not None:
        builder.tools = tuple(Tool(tool.name, tool.description, tool.schema) for tool in original.tools)
    for each in history:
        if each.message.role == "system" and all(message.role == "system" for message in builder.history()):
            builder.add([each.message])
            continue
        # Not every API takes a system message in mid-conversation.
        message = replace(each.message, role="user") if each.message.role == "system" else each.message
        for item in builder.dialect.write_message(message):
            builder.add_item(item, each.time)
    builder.begin_call()
    return builder.recordings()[0]
