"""Sorts calls that were logged one by one, each with its whole prompt, into conversations that each have a builder."""

from collections.abc import Hashable, Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.builder import Builder, Node
from foveal.logs.loose import API, comparable
from foveal.logs.recording import RecordedCall, Recording
from foveal.wire.model import Api, Message, Tool


class LoggedCall(Struct, frozen=True):
    call: RecordedCall
    prompt: Sequence[Message] | None = None
    """System messages first. None where content was not recorded."""
    reply: Sequence[Message] = ()
    tools: tuple[Tool, ...] = ()
    conversation: Hashable = ""
    """What groups the calls that have no content."""
    agent: str = ""
    scope: str = ""
    api: Api = API


class Conversations:
    """A prompt that begins with the whole of a conversation so far continues it. Any other prompt starts one."""

    def __init__(self, name: str, source: str) -> None:
        self._name, self._source = name, source
        self._builders: list[Builder] = []
        self._by_hash: dict[int, tuple[Builder, Node]] = {}  # Each conversation and its last reply.
        self._without_content: dict[tuple[Api, str, str, Hashable], list[RecordedCall]] = {}

    def add(self, logged: LoggedCall) -> None:
        party = logged.api, logged.agent, logged.scope
        if logged.prompt is None:
            self._without_content.setdefault((*party, logged.conversation), []).append(logged.call)
            return
        opening = next((at for at, each in enumerate(logged.prompt) if each.role != "system"), len(logged.prompt))
        system, tools, prompt = tuple(logged.prompt[:opening]), logged.tools, list(logged.prompt[opening:])
        hashes = list(accumulate((*prompt, *logged.reply), _hash_after, initial=hash(party)))  # One for each prefix.
        known = next((length for length in range(len(prompt), 0, -1) if hashes[length] in self._by_hash), 0)
        if known:
            builder, last = self._by_hash.pop(hashes[known])
            last.messages = prompt[known - len(last.messages) : known]  # The last reply, as it was sent back.
            if last.call and (last.call.system, last.call.tools) == (system, tools):
                system, tools = last.call.system or (), last.call.tools or ()  # One copy of what each request repeats.
        else:
            self._builders.append(builder := Builder(self._name, self._source, logged.api, agent=logged.agent))
        builder.add(prompt[known:])
        node = builder.begin_call(replace(logged.call, system=system, tools=tools))
        node.messages, node.reply_length = list(logged.reply), len(logged.reply)
        self._by_hash[hashes[-1]] = builder, node

    def recordings(self) -> list[Recording]:
        builders = list(self._builders)
        for (api, agent, _, _), calls in self._without_content.items():
            builders.append(builder := Builder(self._name, self._source, api, agent=agent))
            for call in sorted(calls, key=lambda call: call.time or 0):
                builder.begin_call(call)
        for number, builder in enumerate(builders, 1):
            if number > 1 or len(self._builders or builders) > 1:
                builder.name = f"{self._name}, conversation {number}"
        return [recording for builder in builders for recording in builder.recordings()]


def _hash_after(earlier: int, message: Message) -> int:
    return hash((earlier, comparable(message)))
