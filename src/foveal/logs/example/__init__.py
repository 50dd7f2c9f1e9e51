"""A synthetic conversation: an on-call engineer and an agent work through an incident in 40 turns, with twelve tools.

The engineer sets a standing rule at turn 2. A tool's output holds a fact at turn 19. Neither comes up again until the
last request, which needs both. No model wrote or read any of it, so it has no usage.
"""

from random import Random

from foveal.logs.builder import Builder
from foveal.logs.example.script import FACT, FACT_HOST, LAST_REQUEST, RULE, RULE_TICKET, SYSTEM, turns
from foveal.logs.recording import Recording
from foveal.wire.fields import to_json
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Call, Message, Result, Text, Tool
from foveal.wire.tools import read_tools

__all__ = ["FACT", "FACT_HOST", "FACT_TURN", "LAST_REQUEST", "RULE", "RULE_TICKET", "RULE_TURN", "example"]

RULE_TURN, FACT_TURN = 2, 19
MODEL = "claude-sonnet-4-5"
"""Only so that the example has a window and prices."""

_START = 1_773_324_300.0  # 14:05 UTC on 12 March 2026


def _tool(name: str, description: str, **parameters: str) -> Tool:
    properties = {key: {"type": "string", "description": meaning} for key, meaning in parameters.items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(parameters)[:1]})


_TOOLS = (
    _tool("list_alerts", "List alerts, newest first, with their labels and values.", state="firing or resolved"),
    _tool(
        "search_logs",
        "Return five minutes of a service's logs around a search term, oldest first, with trace ids.",
        service="The service's name",
        query="The term, or nothing for the newest lines",
    ),
    _tool(
        "query_metrics",
        "Return one metric for the last hour, a sample a minute, with a series for each availability zone.",
        metric="The metric's name",
        service="The service that reports it",
    ),
    _tool("get_trace", "Return the spans of one distributed trace, with their durations.", trace_id="From a log line"),
    _tool("list_deploys", "List a service's recent deploys, newest first.", service="The service's name"),
    _tool("list_pods", "List a service's pods with restarts, CPU and memory.", service="The service's name"),
    _tool("read_file", "Read a file from the operations repository, with line numbers.", path="From the root"),
    _tool("run_sql", "Run one read-only statement on a shard. It is cancelled after 30 s.", sql="SQL", shard="A shard"),
    _tool("describe_cluster", "Describe every host in a database cluster, and recent events.", cluster="Its name"),
    _tool(
        "apply_change",
        "Change one setting on one production host. It takes effect at once and is written to the audit log.",
        host="The host's full name",
        setting="The setting's name",
        value="Its new value",
        ticket="The change ticket that authorises it, if any",
    ),
    _tool("post_update", "Post to the incident channel, which support and management read.", text="Plain text"),
    _tool(
        "page_team",
        "Page another team's on-call engineer by phone and text message. Use it only when that team must act now: a "
        "page wakes someone up, and escalates to their manager if nobody acknowledges it within ten minutes. Say what "
        "is broken, since when, what has been ruled out and what you need from them. For anything that can wait until "
        "working hours, post an update instead.",
        team="The team's name in the service catalogue",
        summary="What is broken, and what you need",
        urgency="high or low",
    ),
)


def example(seed: int = 0) -> Recording:
    """The seed varies the tools' output and the pace. The story stays the same."""
    random, dialect = Random(seed), DIALECTS["messages"]
    builder = Builder("example", "example", "messages", MODEL)
    builder.tools = read_tools(map(dialect.write_tool, _TOOLS))
    builder.add([Message("system", (Text(SYSTEM),))])
    now = _START

    def add(message: Message) -> None:
        nonlocal now
        now += random.randint(2, 9)
        builder.add_item(dialect.write_message(message)[0], now)

    for turn in turns(random):
        now += turn.pause + random.randint(10, 40)
        add(Message("user", (Text(turn.request),)))
        for step in turn.steps:
            call_id = f"toolu_{random.getrandbits(64):016x}"
            add(Message("assistant", (Call(call_id, step.tool, to_json(step.arguments)),)))
            add(Message("tool", (Result(call_id, step.output, step.failed),)))
        add(Message("assistant", (Text(turn.answer),)))
    return builder.recordings()[0]
