"""One conversation, sent to the provider through Foveal. Nothing is mended on the way, so that a refusal shows."""

from collections.abc import Sequence

from msgspec import Struct

from foveal.agent.endpoint import Endpoint
from foveal.context import Context
from foveal.context.session import Prepared, Session
from foveal.measure.check import scene
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Json, Message, Result, Usage


class Step(Struct, frozen=True):
    prepared: Prepared
    response: Json
    usage: Usage
    reply: list[Message]

    @property
    def calls(self) -> list[Call]:
        return [call for message in self.reply for call in message.calls]


class Talk:
    def __init__(self, endpoint: Endpoint, body: Json) -> None:
        self._endpoint, self._dialect, self._context = endpoint, endpoint.dialect, Context()
        self.body = body

    def say(self, text: str) -> None:
        if self._dialect.read(self.body).messages[-1].role == "tool":  # Some servers want a reply in between.
            self._add(self._dialect.write_note("OK", "assistant"))
        self._add(self._dialect.write_message(scene.said(text)))

    def cut(self) -> bool:
        """Has Foveal cut the next request, as it would on an overflow. False if there is nothing to cut."""
        self._session().prepare()
        return self._session().overflowed()

    def shows(self, text: str) -> bool:
        return text in to_json(self._session().prepare())

    def send(self) -> Step:
        """One call. Its reply joins the history, with a result for each of its calls."""
        session = self._session()
        prepared = session.curate()
        response = self._endpoint.send(prepared.body)
        session.record(response)
        step = Step(prepared, response, self._endpoint.usage(response), self._endpoint.reply(response))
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
