"""Writes a recording call by call, with the usage that a provider of known habits would have reported."""

import json

from foveal.logs.recording import RecordedCall, Recording
from foveal.meter.sizes import count_message, count_tool
from foveal.wire.model import Call, Message, Reasoning, Result, Text, Usage

MODEL = "claude-sonnet-4-5"
"""$3 for a million tokens in, $3.75 written to the cache, $0.30 read from it, and $15 out."""


def lines(count, word="row"):
    return "\n".join(f"{word}_{index} has the value {index * 7919} in shard {index % 13}" for index in range(count))


class Diary:
    """The provider adds `hidden` tokens to each prompt, counts `density` times ours, and caches the last prompt."""

    def __init__(self, tools=None, system="", hidden=0, density=1.0, model=MODEL, billed=True):
        self.tools, self.hidden, self.density, self.model, self.billed = tools, hidden, density, model, billed
        self.messages, self.calls, self.time, self.cached = [], [], 1_770_000_000.0, 0
        self.counted = sum(count_tool(tool) for tool in tools or () if not tool.deferred)
        if system:
            self.add("system", Text(system))

    def add(self, role, *parts):
        self.messages.append(Message(role, parts))
        self.counted += count_message(self.messages[-1])
        return self

    def say(self, text):
        return self.add("user", Text(text))

    def reply(self, *parts, pause=5):
        self.time += pause
        size = self.hidden + round(self.density * self.counted)
        read = min(self.cached, size) if pause < 300 else 0
        usage = Usage(size, 50, read, size - read) if self.billed else None
        self.calls.append(RecordedCall(len(self.messages), len(self.messages) + 1, self.model, self.time, usage))
        self.cached = size
        return self.add("assistant", *(Text(part) if isinstance(part, str) else part for part in parts))

    def use(self, tool, output, failed=False, pause=5, thought="", **arguments):
        call = Call(f"call_{len(self.messages)}", tool, json.dumps(arguments))
        self.reply(*([Reasoning(thought)] if thought else []), call, pause=pause)
        return self.add("tool", Result(call.id, output, failed))

    def chat(self, turns):
        for _ in range(turns):
            self.reply("Done.").say("Go on.")
        return self

    def recording(self, name="log", **fields):
        return Recording(name, "test", "messages", tuple(self.messages), tuple(self.calls), self.tools, **fields)


def compacted(summary="We looked at the settings.", before=None):
    """A conversation that read a file and was compacted, and the diary of what follows."""
    before = before or Diary().say("Fix it.").use("read", lines(80), path="settings.py").chat(2)
    after = Diary().say(f"This session is being continued from a previous conversation. {summary}")
    after.time = before.time
    return before.recording("first"), after
