"""What binds the real Claude Code and Codex is still in view after three cuts."""

import asyncio
import re

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, PermissionResultAllow, PermissionResultDeny

from tests.clients.isolation import isolated
from tests.clients.programs import QUIET, run, serving
from tests.clients.task import write_parts
from tests.clients.test_codex import OWN_PROVIDER, READS, SETTINGS, configure
from tests.support.outside import claude_code, program
from tests.support.provider import SUMMARY, Call, Provider, Reply

PLAN = "\n".join(f"{number}. Move the {name} table." for number, name in enumerate("abcdefgh", 1))
RULE, REASON, VERDICT = "Amounts here are whole cents.", "keep that file, the audit needs it", "The rates are sound."
PLANNING, TO_DO = "Plan mode is active", "Count the crates"


def stepping(steps):
    """A script from a generator that is sent each request and yields each reply."""
    next(steps)
    return steps.send


def three_cuts(request, read):
    """Reads until the view has been rewritten three times. Returns the request after the last."""
    cuts, part = 0, 0
    while cuts < 3:
        before, request = request, (yield Reply(calls=[read(f"part{part % 32}.txt")]))
        cuts, part = cuts + (len(request.items) < len(before.items)), part + 1
        assert part < 100
    return request


def claude_steps(folder, seen):
    def call(name, **arguments):
        return Reply(calls=[Call(name, arguments)])

    def read(name):
        return Call("Read", {"file_path": str(folder / name)})

    yield
    yield Reply("Hello.")
    request = yield call("Read", file_path=str(folder / "billing" / "tax.py"))
    plan_file = re.search(r"/\S+/plans/\S+\.md", request.text)[0]
    yield call("ToolSearch", query="select:ExitPlanMode,TaskCreate")
    seen["planning"] = yield from three_cuts(request, read)
    yield call("Write", file_path=plan_file, content=PLAN)
    yield call("ExitPlanMode")
    yield call("TaskCreate", subject=TO_DO, description="All of them")
    yield call("Bash", command="rm billing/tax.py")
    errand = {"description": "Check the rates", "subagent_type": "general-purpose"}
    yield call("Agent", prompt="Check.", run_in_background=False, **errand)
    request = yield call("Agent", prompt="Watch.", run_in_background=True, **errand)
    seen["agent"] = re.search(r"agentId: (\w+)", request.results[-1])[1]
    seen["building"] = yield from three_cuts(request, read)
    while True:
        yield Reply("Done.")


@pytest.mark.parametrize(("model", "flags"), [("claude-opus-5-6", []), ("claude-sonnet-4-6", ["--no-summary"])])
@isolated
def test_claude_code_keeps_what_binds_it(tmp_path, model, flags):
    write_parts(tmp_path)
    (tmp_path / "billing").mkdir()
    (tmp_path / "billing" / "CLAUDE.md").write_text(RULE)
    (tmp_path / "billing" / "tax.py").write_text("RATE = 19\n")
    seen = {}
    main = stepping(claude_steps(tmp_path, seen))

    def script(request):
        if "x-claude-code-agent-id" not in request.headers:
            return main(request) if request.tools else Reply("A title.")
        is_waiting = "Watch." in request.text and "building" not in seen
        return Reply(calls=[Call("Bash", {"command": "sleep 1"})]) if is_waiting else Reply(VERDICT)

    async def permit(_tool, arguments, _context):
        return (
            PermissionResultDeny(message=REASON) if "rm " in arguments.get("command", "") else PermissionResultAllow()
        )

    async def talk(url):
        options = ClaudeAgentOptions(
            cli_path=claude_code(),
            cwd=tmp_path,
            model=model,
            env=QUIET | {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"},
            system_prompt={"type": "preset", "preset": "claude_code"},
            setting_sources=["project"],
            permission_mode="default",
            can_use_tool=permit,
        )
        async with ClaudeSDKClient(options) as client:
            for prompt, mode in (("Hi.", "default"), ("Move the tables.", "plan")):
                await client.set_permission_mode(mode)
                await client.query(prompt)
                _ = [message async for message in client.receive_response()]

    with Provider(script) as provider, serving(provider.url, "--budget=60000", *flags) as url:
        asyncio.run(talk(url))
    assert not provider.rejections
    assert any(item["role"] == "system" for item in seen["planning"].items) == ("opus" in model)
    assert [text for text in (PLANNING, RULE) if text not in seen["planning"].text] == []
    building = seen["building"].text
    kept = [PLAN, RULE, REASON, f"[pending] {TO_DO}", f"No word yet of the end of `{seen['agent']}`"]
    kept += [VERDICT if flags else SUMMARY]  # A summary stands for a sub-agent's report.
    assert [text for text in kept if text not in building] == []
    assert PLANNING not in building


@pytest.mark.parametrize("model", READS)
@isolated
def test_codex_keeps_a_skill_that_it_read(tmp_path, model):
    write_parts(tmp_path)
    skill = tmp_path / ".agents" / "skills" / "tidy" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(f"---\nname: tidy\ndescription: Tidy the tables\n---\n{PLAN}")
    seen = []

    def steps():
        yield
        request = yield Reply(calls=[READS[model](str(skill))])
        seen.append((yield from three_cuts(request, READS[model])))
        yield Reply("Done.")

    with Provider(stepping(steps())) as provider, serving(provider.url, "--budget=30000") as url:
        configure(SETTINGS + OWN_PROVIDER.format(url=url))
        run([program("codex"), "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Tidy."], tmp_path)
    assert not provider.rejections
    assert PLAN in seen[0].text.partition("Still in force")[2]
