"""OpenHands' event streams: a list of actions and observations, bare or as an evaluation's `history`.

Every event of a tool call repeats the response that made it. The run's `metrics` also list the calls that left no
such event: plain messages, and replies that the agent could not parse.
"""

from collections import deque
from collections.abc import Iterable
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.billing import counts_in, reported
from foveal.logs.builder import Builder, Node, new_call
from foveal.logs.decoding import Fields, fields_of, items_of, text_of
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording
from foveal.wire.fields import inside, optional
from foveal.wire.formats import read_usage
from foveal.wire.model import Json, Usage
from foveal.wire.tools import read_tools


class _ToolCallMetadata(Struct):
    tool_call_id: str
    model_response: Json


class _OpenHandsEvent(Struct):
    source: str = ""
    action: str = ""
    observation: str = ""
    content: str | None = None
    timestamp: Any = None
    args: Json = {}
    tool_call_metadata: _ToolCallMetadata | None = None


class _RunMetrics(Struct):
    token_usages: list[Json] = []


class _OpenHandsRun(Struct):
    history: list[_OpenHandsEvent]
    metrics: _RunMetrics | None = None


def recognises(fields: Fields) -> bool:
    return _is_event(fields) or _is_run(fields)


def read(log: LogFile) -> list[Recording]:
    runs = log.documents(_OpenHandsRun, _is_run)
    if found := [_EventStream(name, run.metrics).read(run.history) for name, run in runs]:
        return [*chain(*found)]
    return _EventStream(log.name, None).read(log.records(_OpenHandsEvent, _is_event))


def _is_event(fields: Fields) -> bool:
    return "source" in fields and ({"action", "args"} <= fields.keys() or {"observation", "extras"} <= fields.keys())


def _is_run(fields: Fields) -> bool:
    return any(_is_event(fields_of(event)) for event in items_of(fields.get("history")))


class _EventStream(Builder):
    def __init__(self, name: str, metrics: _RunMetrics | None) -> None:
        super().__init__(name, "openhands")
        self._usages = deque(metrics.token_usages if metrics else ())  # Those that no call has yet.
        self._listed = {text_of(each.get("response_id")) for each in self._usages}
        self._response: Json | None = None
        self._unbilled: deque[Node] = deque()  # Calls that made a plain message, and wait for their usage.

    def read(self, events: Iterable[_OpenHandsEvent]) -> list[Recording]:
        for index, event in enumerate(events):
            with inside(f"history[{index}]"):
                self._add_event(event)
        self._bill_until(None)
        return self.recordings()

    def _add_event(self, event: _OpenHandsEvent) -> None:
        call = event.tool_call_metadata
        if call and event.observation:
            self.add_item({"role": "tool", "tool_call_id": call.tool_call_id, "content": event.content or ""})
        elif call and call.model_response != self._response:
            response, response_id = call.model_response, optional(call.model_response, "id", str)
            self._response, self.model = response, optional(response, "model", str)
            listed = self._bill_until(response_id) if response_id in self._listed else None
            usage = _usage(listed) if listed is not None else reported(read_usage(optional(response, "usage", dict)))
            items = self.dialect.reply_items(response)
            self.add_reply(items, new_call(self.model, event.timestamp, usage, response_id))
        elif event.action == "system":
            self.add_item({"role": "system", "content": event.args.get("content")})
            self.tools = read_tools(optional(event.args, "tools", list)) or None
        elif event.action == "message" and not call and event.source == "agent":
            self._unbilled.append(self.begin_call(new_call(self.model, event.timestamp)))
            self.add_item({"role": "assistant", "content": event.args.get("content")})
        elif event.action == "message" and not call:
            self.add_item({"role": "user", "content": event.args.get("content")})
        elif event.observation == "error":
            self.add_item({"role": "user", "content": event.content or ""})

    def _bill_until(self, response_id: str | None) -> Json | None:
        """Give out the usage that is listed before a response's own, and return that."""
        while self._usages:
            listed = self._usages.popleft()
            if text_of(listed.get("response_id")) == response_id:
                return listed
            node = self._unbilled.popleft() if self._unbilled else self.begin_call()
            node.amend(usage=_usage(listed))
        return None


def _usage(listed: Json) -> Usage | None:
    """Some gateways leave cache writes out of the prompt's total, which then cannot hold them."""
    usage = counts_in(listed, "prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens")
    is_short = usage.input < usage.cache_read + usage.cache_write
    return reported(replace(usage, input=usage.input + usage.cache_write) if is_short else usage)
