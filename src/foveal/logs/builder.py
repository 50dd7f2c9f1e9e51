r"""The one way to build recordings.

A reader adds what its log tells, in order, and the builder keeps it as a tree, since a user may rewind or retry:

    ask - reply - ask - reply           "name, branch 2"
                \ ask - reply - reply   "name"
    summary - reply                     "name, part 2", which compacts the line above

Each path from a root to a leaf becomes a recording. A call on a shared stretch belongs to the path that was carried on.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.billing import reported, side_calls, split_rounds
from foveal.logs.loose import API
from foveal.logs.recording import RecordedCall, Recording
from foveal.wire.fields import expect, inside
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Api, Json, Message, Tool, Usage

OTHER_CALLS = "other calls"
"""The agent that is named for calls that were billed and left nothing in the history, such as retries."""

_UNITS = (1, 10**3, 10**6, 10**9)
_LATEST = 10**11  # As seconds this is the year 5138, and as milliseconds 1973.


class Node(Struct, eq=False):
    """Messages that stay together in any branch, such as a reply and the results of its tool calls."""

    parent: "Node | None"
    messages: list[Message]
    call: RecordedCall | None = None
    reply_length: int = 1
    """How many of the first messages the call produced."""
    compacts: "Node | None" = None
    """For a root, a node of the history that it replaces."""
    name: str = ""
    """For a root, its recording's name, where the reader gives one."""

    def lineage(self) -> list["Node"]:
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]

    def amend(self, **fields: Any) -> None:
        """Change the call, since logs often tell its usage after its reply."""
        self.call = self.call and replace(self.call, **fields)


class Builder:
    """One agent's recordings. A reader sets the attributes that `Recording` shares as it learns them."""

    def __init__(self, name: str, source: str, api: Api = API, model: str = "", agent: str = "") -> None:
        self.name, self.source, self.agent, self.project = name, source, agent, ""
        self.dialect, self.model = DIALECTS[api], model
        self.tools: tuple[Tool, ...] | None = None
        self.summaries: set[str] = set()
        self.nodes: list[Node] = []
        self.tip: Node | None = None
        """What the next node follows. Move it back to start a branch."""
        self.last_call: Node | None = None
        """The newest node with a call, since the last `start`."""
        self.open_reply: Node | None = None
        """The call whose reply `add_item` is still adding to."""
        self._side_calls: dict[str, list[RecordedCall]] = {}

    def add(self, messages: Iterable[Message], call: RecordedCall | None = None) -> Node:
        """With a call, the first message is its reply, if that is the model's."""
        said = list(messages)
        if call and said and said[0].role != "assistant":
            self.add([], call)
            call = None
        self.tip, self.open_reply = Node(self.tip, said, call), None
        self.nodes.append(self.tip)
        if call:
            self.last_call = self.tip
        return self.tip

    def begin_call(self, call: RecordedCall | None = None) -> Node:
        """A call whose reply is still to come, or was never logged."""
        self.open_reply = self.add([], call or new_call(self.model))
        self.open_reply.reply_length = 0
        return self.open_reply

    def add_item(self, item: Json, stamp: object = None, *, is_copy: bool = False) -> None:
        """Add a wire item. One of the model's own is a call's reply, unless it was copied from elsewhere."""
        message = self.dialect.read_message((expect(item, dict),))
        if is_copy or message.role != "assistant":
            (self.tip or self.add([])).messages.append(message)
            self.open_reply = None
            return
        node = self.open_reply or self.begin_call(new_call(self.model, stamp))
        if node.messages and len(self.dialect.units([*node.messages[-1].items, item])) == 1:
            earlier = node.messages.pop()
            message = Message("assistant", earlier.parts + message.parts, (*earlier.items, item))
        node.messages.append(message)
        node.reply_length = len(node.messages)
        self.open_reply = node if self.dialect.reply_spans_items else None

    def add_items(self, items: Iterable[Json], field: str) -> None:
        for index, item in enumerate(items):
            with inside(f"{field}[{index}]"):
                self.add_item(item)

    def add_reply(self, items: Iterable[Json], call: RecordedCall) -> None:
        self.begin_call(call)
        for item in items:
            self.add_item(item)
        self.open_reply = None

    def add_side_call(self, agent: str, call: RecordedCall) -> None:
        """A call whose prompt the log does not hold. Without usage there is nothing to say of it."""
        if call.usage:
            self._side_calls.setdefault(agent, []).append(call)

    def start(self, messages: Iterable[Message] = (), *, compacts: Node | None = None, name: str = "") -> Node:
        """Begin another history with these messages."""
        self.tip = self.last_call = None
        root = self.add(messages)
        root.compacts, root.name = compacts, name
        return root

    def compact(self, messages: Iterable[Message] = ()) -> None:
        """The client replaced its history with a shorter one, which begins with these messages."""
        self.start(messages, compacts=self.tip)

    def lineage(self) -> list[Node]:
        return self.tip.lineage() if self.tip else []

    def history(self) -> list[Message]:
        return [message for node in self.lineage() for message in node.messages]

    def blank(self) -> Recording:
        """What all of this agent's recordings share."""
        blank = Recording(self.name, self.source, self.dialect.api, (), (), self.tools, self.agent)
        return replace(blank, project=self.project, summaries=frozenset(self.summaries))

    def recordings(self, total_usage: Usage | None = None) -> list[Recording]:
        """Those that have a call, and then the side calls. The first is given a total that covers them all."""
        blank, total = self.blank(), reported(total_usage)
        found = [each for path in self._paths(blank) for each in split_rounds(_with_preamble(path))]
        found[:1] = [replace(first, total_usage=total) for first in found[:1]]
        return found + [side_calls(blank, agent, calls) for agent, calls in self._side_calls.items()]

    def _paths(self, blank: Recording) -> Iterator[Recording]:
        """For each root, the path that was carried on, then each branch that was left behind."""
        owners: dict[Node | None, str] = {}
        part = 0
        for root, leaves in _leaves(self.nodes).items():
            branch = 0
            for lineage in map(Node.lineage, leaves):
                messages: list[Message] = []
                calls: list[RecordedCall] = []
                for node in lineage:
                    if node.call and node not in owners:
                        reply_end = len(messages) + min(node.reply_length, len(node.messages))
                        calls.append(replace(node.call, prompt_end=len(messages), reply_end=reply_end))
                    messages += node.messages
                if not calls:
                    continue
                part, branch = part + (not branch), branch + 1
                name = root.name or self.name + f", part {part}" * (part > 1) + f", branch {branch}" * (branch > 1)
                earlier = owners.get(root.compacts, "") if branch == 1 else ""
                owners |= {node: name for node in lineage if node not in owners}
                yield replace(blank, name=name, messages=tuple(messages), calls=tuple(calls), compacted_from=earlier)


def new_call(model: str | None, stamp: object = None, usage: Usage | None = None, id: str | None = "") -> RecordedCall:
    """A call that has no place in a history yet. The builder gives it one."""
    return RecordedCall(0, 0, model or "", seconds(stamp), usage, id or "")


def seconds(stamp: object) -> float | None:
    """Seconds since the epoch, from those, a finer unit or ISO 8601. A time with no zone is read as UTC."""
    if isinstance(stamp, int | float):
        return next((stamp / unit for unit in _UNITS if 0 <= stamp < unit * _LATEST), None)
    if stamp is None:
        return None
    try:
        moment = datetime.fromisoformat(str(stamp))
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _leaves(nodes: list[Node]) -> dict[Node, list[Node]]:
    """The leaves under each root, starting with the one whose last call is the newest."""
    parents = {node.parent for node in nodes}
    roots: dict[Node, Node] = {}
    newest_call: dict[Node | None, int] = {None: -1}
    leaves: dict[Node, list[Node]] = {}
    for index, node in enumerate(nodes):
        roots[node] = roots[node.parent] if node.parent else node
        newest_call[node] = index if node.call else newest_call[node.parent]
        found = leaves.setdefault(roots[node], [])
        if node not in parents:
            found.append(node)
    return {root: sorted(found, key=newest_call.__getitem__)[::-1] for root, found in leaves.items()}


def _with_preamble(recording: Recording) -> Recording:
    """Where calls have their own system prompt and tools, moves the first prompt and every tool to the recording.

    A call keeps its own only where they differ.
    """
    first = next((call for call in recording.calls if call.tools is not None), None)
    if first is None:
        return recording
    system, declared = first.system or (), dict[str, Tool]()
    for each in {id(call.tools): call.tools for call in recording.calls}.values():
        declared |= {tool.name: tool for tool in each or () if tool.name not in declared}
    tools, prompt = tuple(declared.values()), [message.parts for message in system]

    def moved(call: RecordedCall) -> RecordedCall:
        return replace(
            call,
            prompt_end=len(system) + call.prompt_end,
            reply_end=len(system) + call.reply_end,
            system=None if [message.parts for message in call.system or ()] == prompt else call.system,
            tools=None if call.tools == tools else call.tools,
        )

    calls = tuple(map(moved, recording.calls))
    return replace(recording, messages=(*system, *recording.messages), calls=calls, tools=tools)
