"""The real clients after the one line of `foveal init`, each with a gateway in its own settings."""

import base64
import configparser
import os
import re
import shlex
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.clients.isolation import ROOT, isolated
from tests.clients.programs import FOVEAL, KEY, QUIET, run
from tests.clients.task import PROMPT, Task, write_parts
from tests.clients.test_agents import GEMINI_SETTINGS, settle
from tests.clients.test_claude import BUDGET, cat
from tests.clients.test_codex import OWN_PROVIDER, SETTINGS
from tests.support.outside import claude_code, program
from tests.support.provider import Provider, Stall
from tests.support.terminal import Terminal
from tests.support.trees import plant

PAGE = (ROOT / "docs/daily.md").read_text()
AIDER = "aider --no-git --yes-always --no-show-model-warnings --no-pretty"
# What is typed, and the status with which each client ends on Ctrl-C when Foveal is not there.
LINES = {
    "claude": ("claude -p Hi", 0),
    "codex": ("codex exec --skip-git-repo-check Hi", 1),
    "gemini": ("gemini --model gemini-2.5-pro -p Hi", 130),
    "opencode": ("opencode run --title T --model anthropic/claude-sonnet-4-5 Hi", 130),
    "pi": ("pi --model anthropic/claude-sonnet-4-6 -p Hi", 130),
    "aider": (f"{AIDER} --model gemini/gemini-2.5-pro --message Hi", 0),
}


def own_settings(url):
    signed_in = {"security": GEMINI_SETTINGS["security"] | {"auth": {"selectedType": "gemini-api-key"}}}
    opencode = {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}
    return {
        ".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": url}},
        ".codex/config.toml": SETTINGS + OWN_PROVIDER.format(url=url),
        ".gemini/settings.json": GEMINI_SETTINGS | signed_in,
        ".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={url}\nGEMINI_API_KEY={KEY}",
        ".config/opencode/opencode.json": {"$schema": "https://opencode.ai/config.json", "provider": opencode},
        ".pi/agent/models.json": {"providers": {"anthropic": {"baseUrl": url}}},
        ".aider.conf.yml": f"set-env: [GEMINI_API_BASE={url}/v1beta, GEMINI_API_KEY={KEY}]",
        ".aider/caches/model_prices_and_context_window.json": {"gemini/gemini-2.5-pro": {"mode": "chat"}},
        **{f".{shell}rc": f'eval "$(foveal init {shell})"' for shell in ("bash", "zsh")},
    }


def terminal(shell, folder):
    (links := Path.home() / "bin").mkdir(exist_ok=True)
    if not (links / "claude").exists():
        (links / "claude").symlink_to(claude_code())
    return Terminal(shell, folder, os.environ | QUIET | {"PATH": f"{links}:{os.environ['PATH']}", "LANG": "C.UTF-8"})


def status_in(screen, label):
    """Waits for the prompt. The terminal must be in the mode that it was in before."""
    screen.enter(f'echo {label}=$? mode=$(stty -g) "{label}"-told')
    shown = screen.showing(f"{label}-told")
    assert len(set(re.findall(r"mode=([0-9a-f:]+) ", shown))) == 1, shown
    return int(re.search(rf"{label}=(\d+)", shown)[1])


@pytest.mark.parametrize("agent", LINES)
@isolated
def test_an_agent_goes_through_foveal_with_its_status_ctrl_c_and_terminal(agent, tmp_path):
    line, interrupted = LINES[agent]
    if agent != "claude":
        program(agent)
    with Provider() as gateway:
        unchanged = settle(own_settings(gateway.url))
        for shell in ("bash", "zsh"):
            with terminal(shell, tmp_path) as screen:
                status_in(screen, "before")
                screen.enter(line)
                assert "Done." in screen.showing("foveal: To see more")
                assert status_in(screen, "ended") == 0
                gateway.fail(stall := Stall())
                screen.enter(f"clear; {line}")
                assert stall.reached.wait(120)
                screen.press("C-c")
                assert "Traceback" not in screen.showing("foveal: ")
                assert status_in(screen, "interrupted") == interrupted
    assert unchanged()


@isolated
def test_claude_code_is_suspended_interrupted_and_left_in_its_own_screen(tmp_path):
    trusted = {"projects": {str(tmp_path): {"hasTrustDialogAccepted": True}}}
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}, **trusted}
    with Provider(lambda request: "High tide is at nine.") as gateway:
        settle(own_settings(gateway.url) | {".claude.json": state})
        with terminal("zsh", tmp_path) as screen:
            status_in(screen, "before")
            screen.enter("claude --permission-mode manual 'When is high tide?'")
            screen.showing("High tide is at nine.")
            screen.press("C-z")
            screen.showing("zsh: suspended")
            screen.enter("clear; fg")
            screen.showing("High tide is at nine.")
            gateway.fail(stall := Stall(after=1))
            screen.type("And low tide?")
            screen.showing("And low tide?")
            screen.press("Enter")
            assert stall.reached.wait(120)
            screen.press("C-c")
            assert gateway.log[-1].abandoned.wait(120)
            screen.press("C-u")
            screen.enter("/exit")
            screen.showing("foveal: Calls: ")
            assert status_in(screen, "ended") == 0


@isolated
def test_pi_falls_back_from_its_websocket(tmp_path):
    claims = base64.b64encode(b'{"https://api.openai.com/auth": {"chatgpt_account_id": "made-up"}}').decode()
    with Provider() as gateway:
        own = {"baseUrl": gateway.url, "api": "openai-codex-responses", "apiKey": f"x.{claims}.y"}
        settle({".pi/agent/models.json": {"providers": {"own": own | {"models": [{"id": "gpt-5.5"}]}}}})
        command = [*FOVEAL, "run", program("pi"), "--model", "own/gpt-5.5", "-p", "Hi"]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | QUIET, input=b"", capture_output=True)
    assert gateway.other_requests == ["POST /codex/responses"], done.stderr  # The stand-in has no such route.
    assert b"foveal: Calls: 1" in done.stderr


@isolated
def test_a_long_conversation_can_leave_foveal_once_it_is_compacted(tmp_path):
    def size(*words, off="0"):
        run(
            [*FOVEAL, "run", claude_code(), "--allowedTools=Bash", "--permission-mode=default", "-p", *words],
            tmp_path,
            FOVEAL_OFF=off,
        )
        return gateway.log[-1].usage.input

    write_parts(tmp_path)
    session = str(uuid.uuid4())
    with Provider(Task(cat, parts=16)) as gateway:
        settle(own_settings(gateway.url) | {".config/foveal/foveal.toml": f"budget = {BUDGET}"})
        assert size(PROMPT, "--session-id", session) <= BUDGET
        gateway.script = lambda _: "<summary>Read.</summary>"
        assert size("Go on.", "--resume", session, "--fork-session", off="1") > BUDGET
        size("/compact", "--resume", session)
        assert size("Go on.", "--resume", session, off="1") < BUDGET


def started(command, **variables):
    environment = os.environ | variables
    return subprocess.Popen(command, env=environment, cwd=Path.home(), stderr=subprocess.PIPE, text=True)


def asks_claude(server, folder, **variables):
    """Runs Claude Code, by way of `foveal run`, against a standing proxy, and then stops that as systemd would."""
    with server:
        try:
            url = server.stderr.readline().split()[-1]
            done = run([*FOVEAL, "run", claude_code(), "-p", "Hi"], folder, **variables | {"ANTHROPIC_BASE_URL": url})
        finally:
            server.terminate()
        assert "Calls: 1\n" in server.stderr.read()
    assert (done.stdout, server.returncode) == ("Done.\n", 0)
    assert "already go through" in done.stderr


@isolated
def test_the_systemd_unit_is_valid_and_its_command_serves(tmp_path):
    text = re.search(r"```ini\n(.*?)```", PAGE, re.DOTALL)[1]
    (unit := configparser.RawConfigParser()).read_string(text)
    command = shlex.split(unit["Service"]["ExecStart"].replace("%h", str(Path.home())))
    Path(command[0]).parent.mkdir(parents=True)
    Path(command[0]).symlink_to(shutil.which("foveal"))
    plant(tmp_path, {"foveal.service": text})
    verify = [program("systemd-analyze"), "--user", "verify", "foveal.service"]
    assert "foveal.service" not in run(verify, tmp_path, XDG_RUNTIME_DIR=str(tmp_path)).stderr
    with Provider() as provider:
        settle({".config/foveal/foveal.toml": f'upstream = "{provider.url}"\nport = 0'})
        asks_claude(started(command), tmp_path)


@isolated
def test_the_recipe_for_a_gateway(tmp_path):
    serving, calling = re.search(r"(FOVEAL_TOKEN=.*)\n(.*)", PAGE.replace("$SECRET", "made-up-token-0123")).groups()
    with Provider() as gateway:
        serving = serving.replace("0.0.0.0", "127.0.0.1 --port 0").replace("https://gateway.example", gateway.url)
        variables = dict(each.split("=") for each in shlex.split(calling)[:-1])
        asks_claude(started(["env", *shlex.split(serving)]), tmp_path, **variables)
    headers = gateway.log[0].request.headers
    assert (headers["x-api-key"], "foveal-token" in headers) == (KEY, False)
