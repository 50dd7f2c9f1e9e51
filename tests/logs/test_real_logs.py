"""On public logs, totals must equal what the log reports. Each expectation is worked out here from the raw JSON."""

import json
import lzma

import pytest

from foveal.logs.read import read_log
from foveal.wire.model import Usage
from tests.support.outside import shared_data


def anthropic(usage):
    cached = (usage.get("cache_read_input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    return usage["input_tokens"] + cached, usage["output_tokens"]


def openai(usage):
    return usage.get("prompt_tokens", usage.get("input_tokens")), usage.get(
        "completion_tokens", usage.get("output_tokens")
    )


def claude_code(rows):
    echoes = [row["data"] for row in rows if row.get("data", {}).get("type") == "agent_progress"]
    replies = [row["message"] for row in rows + [echo["message"] for echo in echoes] if row["type"] == "assistant"]
    outcomes = [row["toolUseResult"] for row in rows if isinstance(row.get("toolUseResult"), dict)]
    last_calls = [each["usage"] for each in outcomes if each.get("agentId") in {echo["agentId"] for echo in echoes}]
    return map(anthropic, [*{reply["id"]: reply["usage"] for reply in replies}.values(), *last_calls])


def codex(rows):
    return [openai([row["payload"]["info"] for row in rows if row["payload"].get("info")][-1]["total_token_usage"])]


def swe_agent(rows):
    stats = rows[0]["info"]["model_stats"]
    return [(stats["tokens_sent"], stats["tokens_received"])]


EXPECTED = {
    "logs/claude-code-*": claude_code,
    "logs/codex-*": codex,
    "logs/swe-agent-*": swe_agent,
    "logs/mini-swe-agent-*": lambda rows: [
        openai(m["extra"]["response"]["usage"]) for m in rows[0]["messages"] if "extra" in m
    ],
    "logs/openhands-*": lambda rows: [openai(rows[0]["metrics"]["accumulated_token_usage"])],
    "logs/atif-*": lambda rows: [openai(step["metrics"]) for step in rows[0]["steps"] if "metrics" in step],
    "logs/nemo-gym-*": lambda rows: [openai(rows[0]["response"]["usage"])],
    "logs/tau-airline-*": lambda rows: [(0, 0)],
    "calls/anthropic*": lambda rows: [anthropic(row["usage"]) for row in rows],
    "calls/openai*": lambda rows: [openai(row["usage"]) for row in rows],
    "conversations/*": lambda rows: [(billed or 0, 0) for billed in rows[0]["billed_input"]],
}


@pytest.mark.parametrize("pattern", EXPECTED)
def test_totals_equal_the_reported_usage(pattern):
    for path in shared_data(pattern):
        data = lzma.decompress(path.read_bytes())
        rows = [json.loads(line) for line in (data.splitlines() if ".jsonl" in path.name else [data])]
        recordings = read_log(path)
        usages = [call.usage for each in recordings for call in each.calls] + [each.total_usage for each in recordings]
        total = sum(filter(None, usages), Usage())
        assert recordings
        assert [total.input, total.output] == list(map(sum, zip(*EXPECTED[pattern](rows), strict=True))), path.name
