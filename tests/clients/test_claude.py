"""The real Claude Agent SDK, and the Claude Code that comes inside it, through the proxy."""

import asyncio
import json

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from foveal.connect.claude_sdk import traced
from foveal.traces.files import default_folder
from foveal.traces.records import EventTrace
from foveal.traces.tracer import Tracer
from tests.clients.isolation import isolated
from tests.clients.programs import FOVEAL, KEY, QUIET, run, serving
from tests.clients.task import ANSWER, PROMPT, Task, calls_in, check_run, stored_traces, write_parts
from tests.support.outside import claude_code
from tests.support.provider import Call, Provider, Reply

BUDGET = 30_000
AGENT = "x-claude-code-agent-id"
ERRAND = {"description": "Weigh crates", "prompt": "Weigh the crates.", "subagent_type": "general-purpose"}


def cat(path):
    return Call("Bash", {"command": f"cat {path}"})


def with_sub_agent():
    main, helper = Task(cat, detour=Call("Agent", ERRAND | {"run_in_background": False})), Task(cat, parts=16)
    return lambda request: (helper if AGENT in request.headers else main)(request)


def converse(url, folder, *prompts):
    """The result of each prompt."""
    options = ClaudeAgentOptions(
        cli_path=claude_code(),
        cwd=folder,
        env=QUIET | {"ANTHROPIC_BASE_URL": url},
        system_prompt={"type": "preset", "preset": "claude_code"},
        setting_sources=[],
        allowed_tools=["Bash", "Agent"],
        permission_mode="default",
    )

    async def talk(tracer):
        results = []
        async with ClaudeSDKClient(options) as client:
            for prompt in prompts:
                await client.query(prompt)
                results.append([message async for message in traced(client, tracer)][-1].result)
        return results

    with Tracer() as tracer:
        return asyncio.run(talk(tracer))


def run_claude(upstream, folder, budget, prompt, *flags):
    claude = [claude_code(), "-p", prompt, "--output-format=json", "--permission-mode=default", "--allowedTools=Bash"]
    return run([*FOVEAL, "serve", f"--budget={budget}", "--upstream", upstream, "--", *claude, *flags], folder)


def events_in(traces):
    return {trace.name: trace for trace in traces if isinstance(trace, EventTrace)}


@isolated
def test_the_sdk_finishes_a_task_with_cuts_a_recall_and_a_sub_agent(tmp_path):
    write_parts(tmp_path)
    with Provider(with_sub_agent()) as provider, serving(provider.url, f"--budget={BUDGET}") as url:
        results = converse(url, tmp_path, PROMPT)
    helpers = [each for each in provider.log if AGENT in each.request.headers]
    check_run([each for each in provider.log if AGENT not in each.request.headers], BUDGET)
    check_run(helpers, BUDGET, cuts=1)
    assert results == [f"Found: {ANSWER}"]

    traces = stored_traces()
    events, helper = events_in(traces), helpers[0].request.headers[AGENT]
    calls = [call for call in calls_in(traces) if not call.purpose]
    assert [(call.agent, call.usage.input) for call in calls] == [
        (each.request.headers.get(AGENT, ""), each.usage.input) for each in provider.log
    ]
    assert [call.agent for call in calls if call.recalls] == [helper, helper, "", ""]
    assert events["subagent_start"].agent == events["subagent_stop"].agent == helper
    assert events["context_snapshot"].data["categories"]["System prompt"] > 0
    assert len({trace.session for trace in traces}) == 1
    written = "".join(path.read_text() for path in default_folder().iterdir())
    assert not any(private in written for private in (KEY, "harbour", "crates"))


@isolated
def test_the_sdk_compacts_its_own_history_and_goes_on(tmp_path):
    write_parts(tmp_path)
    with Provider(Task(cat)) as provider, serving(provider.url, f"--budget={BUDGET}") as url:
        task = provider.script
        provider.script = lambda r: Reply("<summary>Read.</summary>") if "<summary>" in r.text else task(r)
        results = converse(url, tmp_path, PROMPT, "/compact", "Anything else?")
    # The client keeps reasoning that its own compaction has voided. The proxy mends that before the client sees it.
    assert [call.recovery for call in calls_in(stored_traces()) if call.error] == ["reasoning"]
    assert len(provider.rejections) == 1
    assert results[0] == f"Found: {ANSWER}"
    assert "Anything else?" in provider.log[-1].request.text
    assert max(each.usage.input for each in provider.log) <= 1.02 * BUDGET  # The summary prompt is only estimated.
    compaction = events_in(stored_traces())["compact_boundary"].data
    assert compaction["trigger"] == "manual"
    assert compaction["pre_tokens"] > compaction["post_tokens"]


@isolated
def test_the_sdk_loads_a_deferred_tool_and_keeps_its_reasoning(tmp_path):
    write_parts(tmp_path)
    task = Task(cat, detour=Call("ToolSearch", {"query": "select:NotebookEdit"}))
    with Provider(task) as provider, serving(provider.url, f"--budget={BUDGET}") as url:
        assert converse(url, tmp_path, PROMPT) == [f"Found: {ANSWER}"]
    check_run(provider.log, BUDGET)
    assert "NotebookEdit" in provider.log[-1].request.tools


@isolated
def test_the_sdk_never_sees_a_window_that_is_smaller_than_the_budget(tmp_path):
    write_parts(tmp_path)
    with Provider(Task(cat), window=BUDGET) as provider, serving(provider.url) as url:
        assert converse(url, tmp_path, PROMPT) == [f"Found: {ANSWER}"]
    assert [each.rejection.rule for each in provider.log if each.rejection] == ["window"]
    assert "compact_boundary" not in events_in(stored_traces())


@pytest.mark.parametrize(("model", "budget"), [("claude-opus-5-6", BUDGET), ("claude-sonnet-4-6", 40_000)])
@isolated
def test_one_command_runs_claude_code_through_the_proxy(tmp_path, model, budget):
    write_parts(tmp_path)
    with Provider(Task(cat)) as provider:
        done = run_claude(provider.url, tmp_path, budget, PROMPT, f"--model={model}")
    check_run(provider.log, budget)
    assert json.loads(done.stdout)["result"] == f"Found: {ANSWER}"
    assert f"Calls: {len(provider.log) + len(provider.summaries)}," in done.stderr


@isolated
def test_claude_code_resumes_through_a_new_proxy_with_its_cache_and_reasoning(tmp_path):
    write_parts(tmp_path)
    with Provider(Task(cat)) as provider:
        run_claude(provider.url, tmp_path, BUDGET, PROMPT)
        run_claude(provider.url, tmp_path, BUDGET, "Anything else?", "--continue")
    check_run(provider.log, BUDGET)
    assert "Anything else?" in provider.log[-1].request.text
    assert provider.log[-1].usage.cached == provider.log[-2].usage.input
