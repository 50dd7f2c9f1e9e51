"""Pointing agents at the proxy. tests/clients runs the real ones."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from foveal.connect.proxy.agents import claude, codex, javascript
from foveal.connect.proxy.command import Command, DirectError
from foveal.connect.proxy.detour import ProxyAddress
from foveal.connect.proxy.launch import pointed_at
from foveal.errors import InputError
from tests.support.outside import program
from tests.support.provider import Provider
from tests.support.trees import plant

PROXY, OWN, OTHER = "http://127.0.0.1:9", "https://own.example/v1", "https://other.example/v1"
OUTER = "http://127.0.0.1:8484"
via = ProxyAddress(PROXY, Path()).to
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def point(tmp_path, monkeypatch):
    plant(tmp_path, {"repo/.git/HEAD": "", "repo/sub/a.py": ""})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "repo/sub")
    for module, name in ((claude, "MANAGED"), (codex, "SYSTEM"), (javascript, "_GEMINI_SYSTEM")):
        monkeypatch.setattr(module, name, tmp_path / "etc")
    entrance = ProxyAddress(PROXY, tmp_path, others=[OUTER])
    return lambda name, *words, **variables: pointed_at(entrance, Command(name, list(words), variables))


def gateway(url, **more):
    return json.dumps({"env": {"ANTHROPIC_BASE_URL": url}, **more})


def provider(url, name="own"):
    return f'model_provider = "{name}"\n[model_providers.{name}]\nbase_url = "{url}"'


USER, LOCAL, CODEX = ".claude/settings.json", "repo/.claude/settings.local.json", ".codex/config.toml"


@pytest.mark.parametrize(
    ("files", "words", "variables"),
    [
        ({".claude.json": gateway(OWN)}, [], {"ANTHROPIC_BASE_URL": OTHER}),
        ({".claude.json": gateway(OTHER), USER: f"\ufeff{gateway(OWN)}\r\n"}, [], {}),
        ({USER: gateway(OTHER), "repo/sub/.claude/settings.json": gateway(OWN)}, [], {}),
        ({USER: gateway(OWN), "repo/.claude/settings.json": gateway(OTHER)}, [], {}),
        ({"repo/sub/.claude/settings.local.json": gateway(OTHER), LOCAL: gateway(OWN)}, [], {}),
        ({"repo/sub/.git": "gitdir: ../.git/worktrees/sub\n", LOCAL: gateway(OWN)}, [], {}),
        ({USER: gateway(OWN), LOCAL: gateway(OTHER)}, ["--setting-sources", "user"], {}),
        ({USER: gateway(OTHER), ".claude.json": gateway(OWN)}, ["--restricted"], {}),
        ({USER: gateway(OTHER), "repo/sub/own/settings.json": gateway(OWN)}, [], {"CLAUDE_CONFIG_DIR": "own"}),
        ({LOCAL: gateway(OTHER), "repo/sub/a.json": gateway(OWN)}, ["--settings={}", "--settings", "a.json"], {}),
    ],
)
def test_claude_keeps_its_base_url_wherever_it_was_set(point, tmp_path, files, words, variables):
    plant(tmp_path, files)
    settings = point("claude", "-p", *words, **variables).values("--settings")[-1]
    assert Path(settings).read_text() == gateway(via(OWN))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_claude_reads_settings_as_windows_saves_them(point, tmp_path, encoding):
    plant(tmp_path, {USER: ""})
    (tmp_path / USER).write_text(gateway(OWN, name="?").replace("?", "é"), encoding)
    assert point("claude").environment["ANTHROPIC_BASE_URL"] == via(OWN)


def test_claude_keeps_the_rest_of_the_settings_in_its_flag(point):
    command = point("claude", "--settings", gateway(OWN, model="opus"), "--", "--settings")
    assert Path(command.arguments[3]).read_text() == gateway(via(OWN), model="opus")
    assert point("claude", ANTHROPIC_BASE_URL=OWN)[1:] == ([], {"ANTHROPIC_BASE_URL": via(OWN)})


def test_a_folder_that_claude_does_not_trust_yet_names_no_upstream(point, tmp_path, monkeypatch):
    monkeypatch.setattr("os.isatty", lambda _: True)
    plant(tmp_path, {LOCAL: gateway(OWN)})
    with pytest.raises(DirectError, match="yet to trust"):
        point("claude")
    trusted = {"projects": {str(tmp_path / "repo"): {"hasTrustDialogAccepted": True}}}
    plant(tmp_path, {".claude.json": json.dumps(trusted)})
    assert point("claude").environment["ANTHROPIC_BASE_URL"] == via(OWN)


@pytest.mark.parametrize(
    ("files", "words", "key"),
    [
        ({CODEX: f'openai_base_url = "{OWN}"'}, [], "openai_base_url"),
        ({CODEX: provider(OWN), "repo/.codex/config.toml": provider(OTHER)}, [], "model_providers.own.base_url"),
        (
            {"etc/config.toml": provider(OWN), CODEX: provider(OTHER)},
            ["--ignore-user-config"],
            "model_providers.own.base_url",
        ),
        (
            {CODEX: provider(OTHER), ".codex/w.config.toml": provider(OWN, "w")},
            ["exec", "-pw"],
            "model_providers.w.base_url",
        ),
        (
            {CODEX: provider(OTHER)},
            ["exec", "-c", f"model_providers.own.base_url={OWN}"],
            "model_providers.own.base_url",
        ),
        ({}, [f"--config=openai_base_url='{OWN}'", "exec"], "openai_base_url"),
    ],
)
def test_codex_keeps_its_base_url_wherever_it_was_set(point, tmp_path, files, words, key):
    plant(tmp_path, files)
    last = dict(each.split("=", 1) for each in point("codex", *words).values("-c", "--config"))
    assert tomllib.loads(f"url = {last[key]}") == {"url": via(OWN)}


def test_codex_keeps_its_local_server(point):
    command = point("codex", "--oss", "--local-provider", "lmstudio")
    assert command.environment == {"CODEX_OSS_BASE_URL": via("http://localhost:1234/v1")}


@pytest.mark.parametrize(
    ("line", "files", "variables", "reason"),
    [
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "CLAUDE_CODE_USE_BEDROCK"),
        ("claude", {USER: '{"env": {"CLAUDE_CODE_USE_VERTEX": true}}'}, {}, "CLAUDE_CODE_USE_VERTEX"),
        ("claude", {"etc/managed-settings.d/a.json": gateway(OWN)}, {}, "managed settings set ANTHROPIC_BASE_URL"),
        ("claude", {"etc/managed-settings.json": '{"allowedProviders": ["anthropic"]}'}, {}, "allowedProviders"),
        ("claude", {".config/anthropic/configs/default.json": json.dumps({"base_url": OWN})}, {}, "profile"),
        ("claude", {USER: json.dumps({"env": {"HTTPS_PROXY": OTHER}})}, {}, "HTTPS_PROXY"),
        ("claude", {USER: gateway("https://me:secret@own.example")}, {}, "password"),
        ("claude", {}, {"ANTHROPIC_BASE_URL": OUTER}, "already go through"),
        ("claude", {}, {"ANTHROPIC_CUSTOM_HEADERS": "Foveal-Token: secret"}, "already go through"),
        ("claude --bg Go", {}, {}, "elsewhere"),
        ("claude --settings /dev/stdin", {}, {}, "neither JSON nor a file"),
        ("claude --settings a", {"repo/sub/a": gateway(OWN, permissions={"deny": ["Read(/x)"]})}, {}, "a rule"),
        ("codex", {CODEX: 'model_provider = "amazon-bedrock"'}, {}, "Bedrock"),
        ("codex", {"etc/managed_config.toml": provider(OWN)}, {}, "managed"),
        ("codex", {CODEX: provider(f"{OUTER}/v1")}, {}, "already go through"),
        ("codex", {CODEX: provider(OWN, "a.b")}, {}, "cannot spell"),
        ("codex", {CODEX: "a = secret"}, {}, "cannot read"),
        ("codex --remote unix://", {}, {}, "elsewhere"),
        (
            "gemini",
            {".gemini/settings.json": '{"security": {"auth": // Mine\n{"selectedType": "oauth-personal"}}}'},
            {},
            "login",
        ),
        ("gemini", {"etc/settings.json": '{"tools": {"sandbox": "docker"}}'}, {}, "sandbox"),
        ("gemini", {}, {"GEMINI_SANDBOX": "podman"}, "sandbox"),
        ("opencode run --pure", {}, {}, "pure"),
        ("opencode attach http://localhost:1", {}, {}, "elsewhere"),
        ("pi", {".pi/agent/settings.json": '{"defaultProvider": "amazon-bedrock"}'}, {}, "Bedrock"),
        ("aider --model bedrock/a", {}, {}, "bedrock"),
        ("aider --model a", {".aider.conf.yml": "alias: ['a:ollama_chat/b']"}, {}, "ollama_chat"),
        ("aider", {}, {"VERTEXAI_PROJECT": "p"}, "vertex_ai"),
        (
            "aider --model 4o",
            {".aider.model.settings.yml": "- {name: aider/extra_params, extra_params: {api_base: a}}"},
            {},
            "api_base",
        ),
        ("aider --model sonnet", {}, {"ANTHROPIC_BASE_URL": OUTER}, "already go through"),
        ("aider", {".aider.conf.yml": "key: [secret"}, {}, "not YAML"),
        ("aider ../../other", {"other/.git/HEAD": "", "other/.env": f"OPENAI_API_BASE={OWN}"}, {}, "other settings"),
    ],
)
def test_an_agent_that_cannot_be_pointed_at_the_proxy_gets_a_reason(point, tmp_path, line, files, variables, reason):
    plant(tmp_path, files)
    with pytest.raises(DirectError, match=reason) as raised:
        point(*line.split(), **variables)
    assert "secret" not in str(raised.value)


def assigned(command):
    return dict(each.split("=", 1) for each in json.loads(command.environment["AIDER_SET_ENV"]))


@pytest.mark.parametrize(
    ("files", "words", "variables"),
    [
        ({}, [], {"OPENAI_API_BASE": OWN}),
        ({}, [], {"OPENAI_BASE_URL": OWN, "OPENAI_API_BASE": OTHER}),
        ({}, [], {"AIDER_OPENAI_API_BASE": OWN, "OPENAI_API_BASE": OTHER}),
        ({}, ["--openai-api-b", OWN], {"AIDER_OPENAI_API_BASE": OTHER}),
        ({".env": f"OPENAI_API_BASE={OWN}"}, [], {"OPENAI_API_BASE": OTHER}),
        ({".env": f"\ufeffexport OPENAI_API_BASE = '{OWN}'  # mine\r\n"}, [], {}),
        ({".env": f"OPENAI_API_BASE={OTHER}", "repo/.env": f"OPENAI_API_BASE={OWN}"}, [], {}),
        ({".env": f"MINE={OWN}", "repo/sub/.env": "OPENAI_API_BASE=${MINE}"}, [], {}),
        ({"repo/sub/b.env": f"OPENAI_API_BASE={OWN}"}, ["--env-file=b.env"], {}),
        ({"repo/sub/b.env": f"OPENAI_API_BASE={OWN}", ".aider.conf.yml": "env-file: b.env"}, [], {}),
        ({".aider.conf.yml": f"openai-api-base: {OTHER}", "repo/.aider.conf.yml": f"openai-api-base: {OWN}"}, [], {}),
        ({"repo/sub/b.yml": f"set-env: OPENAI_API_BASE={OWN}", ".aider.conf.yml": "# Empty"}, ["-c", "b.yml"], {}),
    ],
)
def test_aider_keeps_its_base_url_wherever_it_was_set(point, tmp_path, files, words, variables):
    plant(tmp_path, files)
    command = point("aider", *words, **variables)
    assert assigned(command)["OPENAI_BASE_URL"] == via(OWN)
    assert assigned(command)["ANTHROPIC_API_BASE"] == via("https://api.anthropic.com")


def test_a_program_with_a_key_for_gemini_is_pointed_at_the_proxy(point):
    assert point("python", "a.py", GEMINI_API_KEY="k").environment["GOOGLE_GEMINI_BASE_URL"] == PROXY
    assert "GOOGLE_GEMINI_BASE_URL" not in point("python", "a.py").environment
    by_npx = point("npx", "-y", "@google/gemini-cli@latest", GEMINI_API_KEY="k").environment
    assert by_npx.keys() == {"GEMINI_API_KEY", "NODE_OPTIONS"}


def test_aider_keeps_the_users_own_assignments(point, tmp_path):
    plant(tmp_path, {".aider.conf.yml": "set-env: [A=1, B=2]"})
    assert assigned(point("aider")).items() >= {"A": "1", "B": "2"}.items()
    *flags, dashes, file = point("aider", "--set-env", f"OPENAI_BASE_URL={OWN}", "--", "a.py").arguments
    assert f"--set-env=OPENAI_BASE_URL={via(OWN)}" in flags[2:]
    assert (dashes, file) == ("--", "a.py")


def test_opencode_keeps_the_settings_in_its_variable(point):
    command = point("/bin/opencode.exe", OPENCODE_CONFIG_CONTENT='{"model": "a/b", "plugin": ["mine"]}')
    settings = json.loads(command.environment["OPENCODE_CONFIG_CONTENT"])
    assert (settings["model"], settings["plugin"][1:]) == ("a/b", ["mine"])
    with pytest.raises(InputError, match="must be a JSON object"):
        point("opencode", OPENCODE_CONFIG_CONTENT="[]")


@pytest.mark.parametrize(
    ("line", "variable"),
    [
        ("/usr/bin/python3.12 -m aider a.py", "AIDER_SET_ENV"),
        ("uvx --python 3.12 --from aider-chat aider", "AIDER_SET_ENV"),
        ("npx -y opencode-ai@latest run", "OPENCODE_CONFIG_CONTENT"),
        ("uv run compare.py aider", "OPENAI_BASE_URL"),
        ("python -m aider_like", "OPENAI_BASE_URL"),
    ],
)
def test_an_agent_is_known_when_another_program_runs_it(point, line, variable):
    assert variable in point(*line.split()).environment


@pytest.mark.parametrize(
    ("line", "calls_none"),
    [
        *((line, True) for line in ("claude -v", "codex exec --help", "pi install x", "aider --list-models=gpt")),
        *((line, False) for line in ("aider -v", "claude -p update", "pi -- --help", "uvx --upgrade aider", "a -h")),
    ],
)
def test_which_commands_call_no_model(line, calls_none):
    assert Command(line.split()[0], line.split()[1:], {}).calls_no_model is calls_none


def serve(tmp_path, name, source, *flags):
    (agent := tmp_path / name).write_text(source)
    agent.chmod(0o700)
    command = [sys.executable, "-m", "foveal", "serve", *flags, "--", agent]
    return subprocess.run(command, env={"HOME": str(tmp_path)}, cwd=tmp_path, capture_output=True, text=True)


def test_only_the_command_can_name_an_upstream(tmp_path):
    with Provider() as provider, Provider() as chosen:
        source = f"""#!{sys.executable}
import httpx2, json, os
own = dict(each.split("=") for each in json.loads(os.environ["AIDER_SET_ENV"]))["OPENAI_BASE_URL"]
for base in (own, own.replace("/via/", "/via/0"), own.replace("{provider.url[7:]}", "{chosen.url[7:]}")):
    print(httpx2.post(base + "/chat/completions?a=%2F", json={CHAT}).status_code)
"""
        (tmp_path / ".env").write_text(f"OPENAI_API_BASE={provider.url}/v1")
        done = serve(tmp_path, "aider", source, "--upstream", chosen.url)
    assert done.stdout == "200\n403\n403\n", done.stderr
    assert ([each.request.path for each in provider.log], chosen.log) == (["/v1/chat/completions?a=%2F"], [])
    assert not any(b"/via/" in path.read_bytes() for path in (tmp_path / ".local").rglob("*") if path.is_file())


def test_only_calls_to_a_model_are_rerouted(tmp_path):
    with Provider() as provider, Provider() as chosen:
        source = f"""#!{program("node")}
const post = (path, body, headers) =>
  fetch("{provider.url}" + path, {{method: "POST", body: JSON.stringify(body), headers}});
post("/v1/chat/completions", {CHAT})
  .then(() => post("/v1/chat/completions", {CHAT}, {{authorization: "AWS4-HMAC-SHA256 signed"}}))
  .then(() => post("/mcp/v1/messages", {{jsonrpc: "2.0"}}))
  .then(() => new Promise((done) => require("http")
    .request("{provider.url}/v1/chat/completions", {{method: "POST"}}, (reply) => done(reply.resume()))
    .end(JSON.stringify({CHAT}))))
  .then(() => console.log(JSON.stringify(process.env.NODE_OPTIONS)));
"""
        done = serve(tmp_path, "gemini", source, "--upstream", chosen.url)
    assert (done.stdout, len(provider.log), provider.other_requests) == ('""\n', 3, ["POST /mcp/v1/messages"])
    assert "Calls: 1\n" in done.stderr
    assert done.stderr.count("went around the proxy") == 2
