"""The real Claude Code and Codex at Foveal's default settings, with a model that takes ten seconds over a summary."""

import asyncio
import json
import os
import re
import subprocess
import threading
from itertools import count, pairwise

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, PermissionResultAllow

from foveal.curate.settings import DEFAULT_BUDGET
from tests.clients.isolation import isolated
from tests.clients.programs import QUIET, serving
from tests.clients.task import calls_in, stored_traces, write_parts
from tests.clients.test_codex import OWN_PROVIDER, READS, SETTINGS, configure
from tests.clients.test_handover import PLAN, PLANNING, stepping
from tests.support.outside import claude_code, program
from tests.support.provider import SUMMARY, Call, Provider, Reply, Stall

SECONDS = 10
MODEL = "gpt-6.3-astra"


def slow_provider(steps):
    def summarise(_request):
        threading.Timer(SECONDS, stalls.pop(0).resume.set).start()
        return SUMMARY

    provider, stalls = Provider(stepping(steps), summarise=summarise), [Stall(), Stall()]
    provider.fail_summaries(*stalls)
    return provider


def through_a_cut(request, read):
    """Reads about 6,000 tokens a call. Returns the request that was cut."""
    for first in count(step=3):
        before, names = request, " ".join(f"part{(first + n) % 32}.txt" for n in range(3))
        if len((request := (yield Reply(calls=[read(names)]))).items) < len(before.items):
            return request
        assert first < 90


def check_waits(provider):
    """From what the provider saw: calls went on beside each summary, and only one that would not have fitted waited."""
    log = provider.log
    cuts = [(before, after) for before, after in pairwise(log) if after.usage.input < before.usage.input / 2]
    waits = [(before, after) for before, after in pairwise(log) if after.arrived - before.arrived > SECONDS / 2]
    step = max(after.usage.input - before.usage.input for before, after in pairwise(log))
    assert not provider.rejections
    assert len(cuts) == len(provider.summaries) == 2
    assert all(wait in cuts and wait[0].usage.input + step > 0.95 * DEFAULT_BUDGET for wait in waits)
    for asked, (before, cut) in zip(provider.summaries, cuts, strict=True):
        assert asked.arrived < before.arrived < asked.arrived + SECONDS <= cut.arrived
        assert asked.usage.cached > 0.95 * asked.usage.input
        assert SUMMARY in cut.request.text
    assert max(each.usage.input for each in (*log, *provider.summaries)) <= DEFAULT_BUDGET
    traced = [call.usage.input for call in calls_in(stored_traces()) if call.purpose == "summary"]
    assert traced == [each.usage.input for each in provider.summaries]


@isolated
def test_claude_code_keeps_its_mode_and_plan_and_waits_only_when_forced(tmp_path):
    write_parts(tmp_path)
    seen = []

    def read(names):
        return Call("Bash", {"command": f"cat {names}"})

    def steps():
        yield
        yield Reply("Hello.")
        request = yield Reply(calls=[Call("ToolSearch", {"query": "select:ExitPlanMode"})])
        plan_file = re.search(r"/\S+/plans/\S+\.md", request.text)[0]
        seen.append((yield from through_a_cut(request, read)).text)
        yield Reply(calls=[Call("Write", {"file_path": plan_file, "content": PLAN})])
        request = yield Reply(calls=[Call("ExitPlanMode")])
        seen.append((yield from through_a_cut(request, read)).text)
        yield Reply("Done.")

    async def permit(*_):
        return PermissionResultAllow()

    async def talk(url):
        preset = {"type": "preset", "preset": "claude_code"}
        environment = QUIET | {"ANTHROPIC_BASE_URL": url}
        options = ClaudeAgentOptions(
            cli_path=claude_code(),
            cwd=tmp_path,
            env=environment,
            system_prompt=preset,
            setting_sources=[],
            can_use_tool=permit,
        )
        async with ClaudeSDKClient(options) as client:
            for prompt, mode in (("Hi.", "default"), ("Move the tables.", "plan")):
                await client.set_permission_mode(mode)
                await client.query(prompt)
                messages = [message async for message in client.receive_response()]
        return messages[-1].result

    with slow_provider(steps()) as provider, serving(provider.url) as url:
        assert asyncio.run(talk(url)) == "Done."
    check_waits(provider)
    assert [(PLANNING in text, PLAN in text) for text in seen] == [(True, False), (False, True)]


def codex_turns(folder, *turns):
    """The last reply. Codex's plan mode is only in its terminal and its app server, which speaks JSON lines."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("codex"), "app-server"], env=os.environ | QUIET, **pipes) as server:

        def ask(method, until="", **params):
            print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
            for message in map(json.loads, server.stdout):
                assert "error" not in message, message
                if message.get("method") == until or (not until and message.get("id") == method):
                    return message.get("result") or message["params"]
            raise AssertionError("Codex has gone.")

        ask("initialize", clientInfo={"name": "codex_test", "version": "1"}, capabilities={"experimentalApi": True})
        thread = ask("thread/start", cwd=str(folder), sandbox="danger-full-access", approvalPolicy="never")["thread"]
        for text, mode in turns:
            chosen = {"threadId": thread["id"], "collaborationMode": {"mode": mode, "settings": {"model": MODEL}}}
            turn = ask("turn/start", "turn/completed", input=[{"type": "text", "text": text}], **chosen)["turn"]
    return turn["items"][-1]["text"]


@isolated
def test_codex_keeps_its_mode_and_plan_and_waits_only_when_forced(tmp_path):
    write_parts(tmp_path)
    seen = []

    def steps():
        yield
        request = yield Reply("Hello.")
        seen.append((yield from through_a_cut(request, READS[MODEL])).text)
        request = yield Reply(f"<proposed_plan>\n{PLAN}\n</proposed_plan>")
        seen.append((yield from through_a_cut(request, READS[MODEL])).text)
        yield Reply("Done.")

    with slow_provider(steps()) as provider, serving(provider.url) as url:
        configure(SETTINGS + OWN_PROVIDER.format(url=url))
        turns = ("Hi.", "default"), ("Move the tables.", "plan"), ("Implement the plan.", "default")
        assert codex_turns(tmp_path, *turns) == "Done."
    check_waits(provider)
    modes = [re.findall(r"<collaboration_mode>\s*# (.*)", text)[-1] for text in seen]
    assert [("Plan" in mode, PLAN in text) for mode, text in zip(modes, seen, strict=True)] == [
        (True, False),
        (False, True),
    ]
