"""The made-up conversation that the checks send, about a clerk who reads cargo lists, and how it is sent."""

from collections.abc import Sequence
from random import Random

from msgspec import Struct

from foveal.agent.endpoint import Endpoint
from foveal.context import Context
from foveal.context.session import Prepared, Session
from foveal.measure.trials.prompt import user
from foveal.meter.tokens import count_text
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Json, Message, Result, Text, Tool, Usage

READ = Tool(
    "read",
    "Reads a cargo list. Each list can be read only once.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
LISTS = 8
GO_ON = "Reply with the word OK."
LOOK_BACK = "What stood at the end of the first line of the second list that you read? I need it exactly."
READ_ONE = "Work out which is larger, 17 * 23 or 19 * 21. Then call read, with the larger product as the path."
LEAST_WINDOW = 2_048
_ROOMY = 16_000
SURELY_CACHED = 4_096
"""Some providers cache no shorter prompt."""


class Sizes(Struct, frozen=True):
    """In tokens."""

    preface: int = SURELY_CACHED + 300
    history: int = 2_400
    reply: int = 2_048

    @classmethod
    def within(cls, window: int | None) -> "Sizes":
        """A small window most often means a local server, which caches a prompt of any length."""
        if not window or window >= _ROOMY:
            return cls()
        return cls(0, min(2_400, window * 3 // 10), min(1_024, window // 16))


class TalkStep(Struct, frozen=True):
    prepared: Prepared
    response: Json
    usage: Usage
    reply: list[Message]

    @property
    def calls(self) -> list[Call]:
        return [call for message in self.reply for call in message.calls]


class Talk:
    """One conversation, sent through Foveal. Nothing is mended on the way, so that a refusal shows."""

    def __init__(self, endpoint: Endpoint, body: Json) -> None:
        self._endpoint, self._dialect, self._context = endpoint, endpoint.dialect, Context()
        self.body = body

    def say(self, text: str) -> None:
        if self._dialect.read(self.body).messages[-1].role == "tool":  # Some servers want a reply in between.
            self._add(self._dialect.write_note("OK", "assistant"))
        self._add(self._dialect.write_message(user(text)))

    def cut(self) -> bool:
        """Has Foveal cut the next request, as it would on an overflow. False if there is nothing to cut."""
        self._session().prepare()
        return self._session().overflowed()

    def shows(self, text: str) -> bool:
        return text in to_json(self._session().prepare())

    def send(self) -> TalkStep:
        """One call. Its reply joins the history, with a result for each of its calls."""
        session = self._session()
        prepared = session.curate()
        response = self._endpoint.send(prepared.body)
        session.record(response)
        step = TalkStep(prepared, response, self._endpoint.usage(response), self._endpoint.reply(response))
        results = tuple(session.answer(call) or Result(call.id, "That list is empty.") for call in step.calls)
        items = self._dialect.reply().sendable(self._dialect.reply_items(response))
        self._add(items or self._dialect.write_note("OK", "assistant"))
        if results:
            self._add(self._dialect.write_message(Message("tool", results)))
        return step

    def _add(self, items: Sequence[Json]) -> None:
        self.body = {**self.body, self._dialect.list_field: [*self._dialect.items(self.body), *items]}

    def _session(self) -> Session:
        return self._context.session(self.body, api=self._dialect.api)


def system_prompt(sizes: Sizes) -> str:
    prices = _lines("Berth {} was rented by the merchant and entered under the licence {}", sizes.preface, Random(0))
    return f"You keep the records of a harbour. Be brief.\n{prices}".strip()


def history(sizes: Sizes, seed: int) -> list[Message]:
    random, messages = Random(seed), [user("Read the cargo lists, one by one.")]
    for number in range(1, LISTS + 1):
        call_id = f"call{number:05}"  # Mistral wants nine characters.
        call = Call(call_id, READ.name, to_json({"path": f"list{number}.txt"}))
        cargo = _lines(
            "Crate {} was inspected by the customs officer and closed with the seal {}", sizes.history // LISTS, random
        )
        messages += [Message("assistant", (call,)), Message("tool", (Result(call.id, cargo),))]
    return [*messages, Message("assistant", (Text("I have read them all."),))]


def answer_in(messages: list[Message]) -> str:
    """What `LOOK_BACK` asks for."""
    second = [result for message in messages for result in message.results][1]
    return second.text.splitlines()[0].split()[-1]


def _lines(form: str, tokens: int, random: Random) -> str:
    lines: list[str] = []
    while tokens > 0:
        lines.append(form.format(len(lines) + 1, random.randrange(10_000, 100_000)))
        tokens -= count_text(f"{lines[-1]}\n")
    return "\n".join(lines)
