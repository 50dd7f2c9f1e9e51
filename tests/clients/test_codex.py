"""The real Codex CLI through the proxy."""

import json
from pathlib import Path

import pytest

from tests.clients.isolation import isolated
from tests.clients.programs import FOVEAL, run, serving
from tests.clients.task import ANSWER, PROMPT, Task, calls_in, check_run, stored_traces, write_parts
from tests.support.outside import program
from tests.support.provider import Call, Provider

BUDGET = 30_000
SETTINGS = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.apps = false
"""
OWN_PROVIDER = """
model_provider = "foveal"
[model_providers.foveal]
name = "foveal"
base_url = "{url}/v1"
env_key = "CODEX_API_KEY"
wire_api = "responses"
"""
# The newest models run the shell from inside JavaScript. Older ones call it directly.
READS = {
    "gpt-6.3-astra": lambda path: Call(
        "exec", f'text((await tools.exec_command({{cmd: "cat {path}"}})).output)', "functions"
    ),
    "gpt-5.5": lambda path: Call("exec_command", {"cmd": f"cat {path}"}),
}


@pytest.fixture
def codex(tmp_path):
    write_parts(tmp_path)
    return [program("codex"), "exec", "--skip-git-repo-check", "--json", "--sandbox", "danger-full-access"]


def configure(text):
    (Path.home() / ".codex").mkdir()
    (Path.home() / ".codex" / "config.toml").write_text(text)


def said(done):
    items = [json.loads(line).get("item", {}) for line in done.stdout.splitlines()]
    return [item["text"] for item in items if item.get("type") == "agent_message"]


@pytest.mark.parametrize("model", READS)
@isolated
def test_codex_finishes_a_task_with_cuts_and_a_recall(codex, tmp_path, model):
    with Provider(Task(READS[model])) as provider, serving(provider.url, f"--budget={BUDGET}") as url:
        configure(SETTINGS + OWN_PROVIDER.format(url=url))
        done = run([*codex, "--model", model, PROMPT], tmp_path)
    check_run(provider.log, BUDGET)
    assert said(done) == [f"Found: {ANSWER}"]
    calls = [call for call in calls_in(stored_traces()) if not call.purpose]
    assert [call.usage.input for call in calls] == [each.usage.input for each in provider.log]
    assert sum(len(call.recalls) for call in calls) == 2
    assert {call.session for call in calls} == {provider.log[0].request.headers["session-id"]}


@isolated
def test_one_command_runs_codex_through_the_proxy(codex, tmp_path):
    configure(SETTINGS)
    with Provider(Task(READS["gpt-6.3-astra"])) as provider:
        command = [*FOVEAL, "serve", f"--budget={BUDGET}", "--upstream", provider.url, "--", *codex, PROMPT]
        done = run(command, tmp_path)
    check_run(provider.log, BUDGET)
    assert said(done) == [f"Found: {ANSWER}"]
    assert f"Calls: {len(provider.log) + len(provider.summaries)}," in done.stderr


@isolated
def test_codex_resumes_through_a_new_proxy_with_its_cache_and_reasoning(codex, tmp_path):
    configure(SETTINGS)
    with Provider(Task(READS["gpt-6.3-astra"])) as provider:
        command = [*FOVEAL, "serve", f"--budget={BUDGET}", "--upstream", provider.url, "--", *codex]
        run([*command, PROMPT], tmp_path)
        run([*command, "resume", "--last", "Anything else?"], tmp_path)
    check_run(provider.log, BUDGET)
    assert "Anything else?" in provider.log[-1].request.text
    assert provider.log[-1].usage.cached == provider.log[-2].usage.input


@isolated
def test_codex_compacts_its_own_history_and_goes_on(codex, tmp_path):
    def script(request):
        compacting = json.loads(request.headers["x-codex-turn-metadata"])["request_kind"] == "compaction"
        return "I have read some parts." if compacting else task(request)

    task = Task(READS["gpt-6.3-astra"])
    with Provider(script) as provider, serving(provider.url, f"--budget={BUDGET}") as url:
        configure(f"model_auto_compact_token_limit = {BUDGET - 3_000}" + SETTINGS + OWN_PROVIDER.format(url=url))
        done = run([*codex, PROMPT], tmp_path)
    assert provider.rejections == []
    assert "I have read some parts." in provider.log[-1].request.text
    assert said(done)[-1] == "Not found."  # What the client itself has removed, nothing can recall.
