"""The real OpenCode, pi, aider and Gemini CLI, each started by `foveal serve --`."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from foveal.logs.read import read_log
from tests.clients.isolation import isolated
from tests.clients.programs import FOVEAL, KEY, run
from tests.clients.task import ANSWER, PROMPT, Task, calls_in, check_run, stored_traces, write_parts
from tests.support.outside import program
from tests.support.provider import Call, Provider
from tests.support.trees import plant

BUDGET = 30_000
SERVE = [*FOVEAL, "serve", f"--budget={BUDGET}"]
GATEWAY_KEY = "made-up-key-of-the-gateway"
TODOS = [{"content": "Read the rest of the parts", "status": "in_progress", "priority": "high"}]
NOT_LOOPING = json.dumps({"unproductive_state_analysis": "", "unproductive_state_confidence": 0})
GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"folderTrust": {"enabled": False}},
    "tools": {"useRipgrep": False},
}


@pytest.fixture
def work(tmp_path):
    write_parts(tmp_path)
    return tmp_path


def settle(files):
    """Writes the user's settings. Returns a check that they are still the same."""
    texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}
    plant(Path.home(), texts)
    return lambda: texts == {name: (Path.home() / name).read_text() for name in texts}


def with_tools(provider):
    return [each for each in provider.log if each.request.tools]


def keys_seen(provider):
    headers = [each.request.headers for each in provider.log]
    return {h.get("x-api-key") or h.get("x-goog-api-key") or h["authorization"].split()[-1] for h in headers}


def check_task(provider, done):
    assert provider.rejections == []
    check_run(with_tools(provider), BUDGET, cuts=2)
    assert f"Found: {ANSWER}" in done.stdout
    assert sum(len(call.recalls) for call in calls_in(stored_traces())) == 2


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "openai/gpt-5.5"])
@isolated
def test_opencode_finishes_a_task_with_cuts_and_a_recall(work, model):
    opencode = [program("opencode"), "run", "--model", model, PROMPT]
    task = Task(lambda path: Call("read", {"filePath": str(work / path)}), Call("todowrite", {"todos": TODOS}))
    with Provider(lambda request: task(request) if request.tools else "A title") as provider:
        done = run([*SERVE, "--upstream", provider.url, "--", *opencode], work)
    check_task(provider, done)


@isolated
def test_opencode_keeps_each_providers_own_address_and_key(work):
    opencode = [program("opencode"), "run", PROMPT]
    task = Task(lambda path: Call("read", {"filePath": str(work / path)}))
    with Provider(task) as gateway, Provider(lambda _: "A title") as maker:
        options = {"baseURL": f"{gateway.url}/v1", "apiKey": GATEWAY_KEY}
        own = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"large": {}}}
        settings = {"$schema": "https://opencode.ai/config.json", "provider": {"own": own}, "model": "own/large"}
        unchanged = settle({".config/opencode/opencode.json": settings})
        inline = json.dumps({"small_model": "anthropic/claude-haiku-4-5"})
        done = run(
            [*SERVE, "--", *opencode], work, ANTHROPIC_BASE_URL=f"{maker.url}/v1", OPENCODE_CONFIG_CONTENT=inline
        )
    check_task(gateway, done)
    assert (keys_seen(gateway), keys_seen(maker)) == ({GATEWAY_KEY}, {KEY})
    assert unchanged()


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5-5", "openai/gpt-5.5"])
@isolated
def test_pi_finishes_a_task_with_cuts_and_a_recall(work, model):
    pi = [program("pi"), "--print", "--model", model, PROMPT]
    with Provider(Task(lambda path: Call("read", {"path": path}))) as provider:
        done = run([*SERVE, "--upstream", provider.url, "--", *pi], work, OPENAI_API_KEY=f"sk-{KEY}")
    check_task(provider, done)
    assert not any("thread" in each.request.body for each in provider.log)


@isolated
def test_pi_keeps_its_own_address_and_ignores_one_that_it_would_not_read(work):
    pi = [program("pi"), "--print", "--model", "anthropic/claude-sonnet-4-6", PROMPT]
    with Provider(Task(lambda path: Call("read", {"path": path}))) as gateway, Provider() as other:
        own = {"anthropic": {"baseUrl": gateway.url, "apiKey": GATEWAY_KEY}}
        unchanged = settle({".pi/agent/models.json": {"providers": own}})
        done = run([*SERVE, "--", *pi], work, ANTHROPIC_BASE_URL=other.url)
    check_task(gateway, done)
    assert (keys_seen(gateway), other.log) == ({GATEWAY_KEY}, [])
    assert unchanged()


@pytest.fixture
def aider():
    # With a list of models this fresh, it does not fetch one.
    facts = {"max_input_tokens": 200_000, "max_output_tokens": 8_000, "mode": "chat"}
    models = dict.fromkeys(["anthropic/claude-sonnet-4-5", "openai/gpt-4.1", "openrouter/a/b", "deepseek/b"], facts)
    settle({".aider/caches/model_prices_and_context_window.json": models})
    flags = "--no-git --no-pretty --no-fancy-input --yes-always --no-show-model-warnings --no-detect-urls"
    return [program("aider"), *flags.split(), "--edit-format=diff", "--max-chat-history-tokens=1000000"]


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "openai/gpt-4.1"])
@isolated
def test_aider_finishes_a_task_with_cuts(aider, work, model):
    """It has no tools. The user runs a command in each turn, and at the end the model edits a file."""
    edit = f"tide.txt\n```\n<<<<<<< SEARCH\n=======\n{ANSWER}\n>>>>>>> REPLACE\n```"
    turns = "".join(f"/run cat part{part}.txt\nNote part {part}.\n" for part in range(32))
    with Provider(lambda request: edit if PROMPT in request.text else "Noted.") as provider:
        command = [*SERVE, "--upstream", provider.url, "--", *aider, "--model", model]
        run(command, work, typed=f"{turns}{PROMPT}\n")
    sizes = [each.usage.input for each in provider.log]
    assert (provider.rejections, len(sizes)) == ([], 33)
    assert max(sizes) <= BUDGET
    assert sum(after < before for before, after in pairwise(sizes)) >= 3
    assert (work / "tide.txt").read_text() == f"{ANSWER}\n"


@pytest.mark.parametrize(
    ("model", "file", "text"),
    [
        ("openai/gpt-4.1", ".aider.conf.yml", "openai-api-base: {url}/v1\nset-env:\n- OPENAI_API_KEY={key}"),
        ("openrouter/a/b", ".env", "OPENROUTER_API_BASE={url}/v1\nOPENROUTER_API_KEY={key}"),
        ("deepseek/b", ".env", "DEEPSEEK_API_BASE={url}/v1\nDEEPSEEK_API_KEY={key}"),
    ],
    ids=["openai", "openrouter", "deepseek"],
)
@isolated
def test_aider_keeps_the_address_in_its_settings(aider, work, model, file, text):
    with Provider() as gateway, Provider() as other:
        unchanged = settle({file: text.format(url=gateway.url, key=GATEWAY_KEY)})
        done = run([*SERVE, "--", *aider, "--model", model, "--message", PROMPT], work, OPENAI_API_BASE=other.url)
    assert (keys_seen(gateway), other.log) == ({GATEWAY_KEY}, [])
    assert "Calls: 1\n" in done.stderr
    assert unchanged()


@pytest.fixture
def gemini():
    settle({".gemini/settings.json": GEMINI_SETTINGS})
    return [program("gemini"), "--yolo", "--model", "gemini-3-flash-preview", "--prompt", PROMPT]


@pytest.mark.parametrize("model", ["gemini-3-flash-preview", "gemini-2.5-pro"])
@isolated
def test_gemini_cli_finishes_a_task_with_cuts_and_a_recall(gemini, work, model):
    gemini[gemini.index("--model") + 1] = model
    shell = Call("run_shell_command", {"command": 'echo "options=[$NODE_OPTIONS]"'})
    task = Task(lambda path: Call("read_file", {"file_path": path}), shell, 20)  # With more, it masks old results.
    with Provider(lambda request: task(request) if request.tools else NOT_LOOPING) as provider:
        done = run([*SERVE, "--upstream", provider.url, "--", *gemini], work, GEMINI_API_KEY=KEY)
    check_task(provider, done)
    assert provider.dropped == []
    assert any("options=[]" in each.request.text for each in provider.log)

    # The agent never saw the hidden round, so its log has that round's output and not its input.
    billed = [each.usage for each in with_tools(provider)]
    traced = [call for call in calls_in(stored_traces()) if not call.purpose]
    (log,) = Path.home().glob(".gemini/tmp/*/chats/*.json*")
    calls = [call.usage for recording in read_log(log) for call in recording.calls]
    assert len(calls) == len(billed) - 1
    assert sum(usage.output for usage in calls) == sum(usage.output for usage in billed)
    assert [call.usage.input for call in traced] == [each.usage.input for each in provider.log]
    assert all(call.cost for call in traced)
    for command in ("report", "replay"):
        assert f"{len(calls)} calls" in run([*FOVEAL, command, str(log)], work).stdout


@isolated
def test_gemini_cli_keeps_the_address_in_its_settings(gemini, work):
    with Provider() as gateway:
        signed_in = {"security": GEMINI_SETTINGS["security"] | {"auth": {"selectedType": "gemini-api-key"}}}
        variables = f"GOOGLE_GEMINI_BASE_URL={gateway.url}\nGEMINI_API_KEY={GATEWAY_KEY}"
        unchanged = settle({".gemini/settings.json": GEMINI_SETTINGS | signed_in, ".gemini/.env": variables})
        done = run([*SERVE, "--", *gemini], work)
    assert "Done." in done.stdout
    assert keys_seen(gateway) == {GATEWAY_KEY}
    assert unchanged()
