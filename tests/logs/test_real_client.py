"""Reads the log that the real Claude Code writes, when it talks to a stand-in provider on loopback."""

import json
import subprocess

from foveal.logs.read import find_logs, read_log
from tests.support.outside import claude_code
from tests.support.provider import Call, Provider, Reply

QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)


def script(request):
    if request.number == 0:
        task = {"description": "Look", "prompt": "Look around", "subagent_type": "general-purpose"}
        return Reply("Asking.", [Call("Agent", task | {"run_in_background": False})], reasoning="Delegate.")
    return Reply("<summary>Nothing to do.</summary>")


def test_every_call_that_the_provider_billed_is_found_once(tmp_path):
    claude = claude_code()
    (tmp_path / "CLAUDE.md").write_text("Always answer in haiku.")
    folders = dict.fromkeys(("HOME", "TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), str(tmp_path))
    with Provider(script) as provider:
        env = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "made-up", "PATH": "/usr/bin:/bin"}
        env |= folders | dict.fromkeys(QUIET, "1")
        for words in (["Go"], ["-c", "More"], ["-c", "/compact"], ["-c", "After"]):
            command = [claude, "-p", *words, "--permission-mode", "default"]
            subprocess.run(command, env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    (session,) = (path for path in find_logs([tmp_path / ".claude/projects"]) if path.suffix == ".jsonl")
    main, compacted, *agents = recordings = read_log(session)
    found = [call.usage.input for recording in recordings for call in recording.calls]
    assert sorted(found) == sorted(exchange.usage.input for exchange in provider.log)
    assert compacted.compacted_from == main.name
    assert all(each.agent for each in agents)
    assert [tool.name for tool in main.tools] == provider.log[0].request.tools
    assert main.messages[0].text in "\n".join(block["text"] for block in provider.log[0].request.body["system"])
    assert "Always answer in haiku." in json.dumps([message.items for message in main.messages])
