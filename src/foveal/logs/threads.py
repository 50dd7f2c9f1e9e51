"""Joins separately logged calls into recordings: a request that goes on from an earlier reply continues its history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from msgspec.structs import replace

from foveal.logs.recording import RecordedCall, Recording
from foveal.wire.model import Call, Media, Message, Request, Result, Text


@dataclass(slots=True)
class _Thread:
    first: Request
    agent: str
    messages: Sequence[Message] = ()
    calls: list[RecordedCall] = field(default_factory=list)


class Threads:
    def __init__(self, name: str, source: str) -> None:
        self._name, self._source = name, source
        self._threads: list[_Thread] = []
        self._ending_with: dict[int, _Thread] = {}

    def add(
        self, request: Request, reply: Sequence[Message], call: RecordedCall, scope: str = "", agent: str = ""
    ) -> None:
        """The call's positions are set here."""
        history = (*request.messages, *reply)
        chain = _chain(history, hash((request.api, scope, agent)))
        continued = (link for link in reversed(chain[1 : len(request.messages) + 1]) if link in self._ending_with)
        if (link := next(continued, None)) is None:
            self._threads.append(thread := _Thread(request, agent))
        else:
            thread = self._ending_with.pop(link)
        opening = len(thread.first.system)
        settled = thread.calls[-1].prompt_end - opening if thread.calls else 0
        thread.messages = (*thread.messages[:settled], *history[settled:])  # The last reply, as it was sent back.
        same_system = [m.parts for m in request.system] == [m.parts for m in thread.first.system]
        thread.calls.append(
            replace(
                call,
                prompt_end=opening + len(request.messages),
                reply_end=opening + len(history),
                system=None if same_system else request.system,
                tools=None if request.tools == thread.first.tools else request.tools,
            )
        )
        self._ending_with[chain[-1]] = thread

    def recordings(self) -> list[Recording]:
        return [
            Recording(
                name=self._name if len(self._threads) == 1 else f"{self._name}, conversation {number}",
                source=self._source,
                api=thread.first.api,
                messages=(*thread.first.system, *thread.messages),
                calls=tuple(thread.calls),
                tools=thread.first.tools,
                agent=thread.agent,
            )
            for number, thread in enumerate(self._threads, 1)
        ]


def _chain(messages: Iterable[Message], start: int) -> list[int]:
    """A hash for each prefix, the empty one first."""
    return list(accumulate(messages, lambda link, message: hash((link, _essence(message))), initial=start))


def _essence(message: Message) -> tuple[object, ...]:
    """What survives a client's sending it back: not reasoning, markers, item ids or the spacing of arguments."""
    kept: list[object] = [message.role, "".join(part.text for part in message.parts if isinstance(part, Text)).strip()]
    for part in message.parts:
        if isinstance(part, Call):
            kept.append((part.id, part.name))
        elif isinstance(part, Result):
            kept.append((part.call_id, part.text))
        elif isinstance(part, Media):
            kept.append(part)
    return tuple(kept)
