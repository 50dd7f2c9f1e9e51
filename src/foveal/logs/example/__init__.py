"""A synthetic conversation: an on-call engineer and an agent work through an incident in 40 turns, with twelve tools.

The engineer sets a standing rule at turn 2. A tool's output holds a fact at turn 19. Neither comes up again until the
last request, which needs both. No model wrote or read any of it, so it has no usage.
"""

from random import Random

from foveal.logs.example.script import FACT, FACT_HOST, LAST_REQUEST, RULE, RULE_TICKET, SYSTEM, turns
from foveal.logs.example.tools import TOOLS
from foveal.logs.recording import Recording
from foveal.logs.transcript import Transcript
from foveal.wire.fields import to_json
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Call, Message, Result, Text
from foveal.wire.tools import read_tools

__all__ = ["FACT", "FACT_HOST", "FACT_TURN", "LAST_REQUEST", "RULE", "RULE_TICKET", "RULE_TURN", "example"]

RULE_TURN, FACT_TURN = 2, 19
MODEL = "claude-sonnet-4-5"
"""Only so that the example has a window and prices."""

_START = 1_773_324_300.0  # 14:05 UTC on 12 March 2026


def example(seed: int = 0) -> Recording:
    """The seed varies the tools' output and the pace. The story stays the same."""
    random, dialect = Random(seed), DIALECTS["messages"]
    transcript = Transcript("example", "example", "messages", MODEL)
    transcript.tools = read_tools(map(dialect.write_tool, TOOLS))
    transcript.messages.append(Message("system", (Text(SYSTEM),)))
    now = _START

    def add(message: Message) -> None:
        nonlocal now
        now += random.randint(2, 9)
        transcript.add(dialect.write_message(message)[0], now)

    for turn in turns(random):
        now += turn.pause + random.randint(10, 40)
        add(Message("user", (Text(turn.request),)))
        for step in turn.steps:
            call_id = f"toolu_{random.getrandbits(64):016x}"
            add(Message("assistant", (Call(call_id, step.tool, to_json(step.arguments)),)))
            add(Message("tool", (Result(call_id, step.output, step.failed),)))
        add(Message("assistant", (Text(turn.answer),)))
    return transcript.recording()
