"""`foveal init` in each shell, and `foveal run` behind it, with a stand-in for the agent."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.support.provider import Provider
from tests.support.trees import plant

SETTINGS = ".config/foveal/foveal.toml"
LINES = {
    "bash": 'eval "$(foveal init bash)"',
    "zsh": 'eval "$(foveal init zsh)"',
    "fish": "foveal init fish | source",
    "pwsh": "foveal init powershell | Out-String | Invoke-Expression",
}
AGENT = f"""#!{sys.executable} -S
import json, os, signal, sys, urllib.request
base, words = os.environ.get("ANTHROPIC_BASE_URL"), sys.argv[1:]
print(json.dumps([words, bool(base), sys.stdin.read()]), flush=True)
if "call" in words:
    body = {{"model": "m", "max_tokens": 9, "messages": [{{"role": "user", "content": "Hi"}}]}}
    urllib.request.urlopen(base + "/v1/messages", json.dumps(body).encode())
if "again" in words:
    os.system("foveal run claude call")
if "read" in words:
    print(json.dumps(open(words[-1]).read()))
if "interrupt" in words:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.killpg(0, signal.SIGINT)
sys.exit(3)
"""


@pytest.fixture
def provider(tmp_path):
    with Provider() as provider:
        plant(tmp_path, {SETTINGS: f'upstream = "{provider.url}"\n', "bin/claude": AGENT})
        (tmp_path / "bin/claude").chmod(0o700)
        yield provider


@pytest.fixture
def typed(tmp_path, provider):
    def run(shell, *lines, before="", **variables):
        """What the agent printed at each start, the lines on standard error, and the shell's exit status."""
        opening = "shopt -s expand_aliases" if shell == "bash" else ""
        (script := tmp_path / "script.ps1").write_text("\n".join([opening, before, LINES[shell], *lines]))
        path = f"{tmp_path}/bin:{Path(sys.executable).parent}:/usr/bin:/bin"
        quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        environment = {"HOME": str(tmp_path), "PATH": path, "LANG": "C.UTF-8", **quiet, **variables}
        options = {"cwd": tmp_path, "input": "", "capture_output": True, "text": True, "start_new_session": True}
        # A suite that runs in the background ignores Ctrl-C, and a shell at a terminal does not.
        heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        done = subprocess.run([shutil.which(shell), script], env=environment, preexec_fn=heed_interrupts, **options)
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.splitlines(), done.returncode

    return run


def case(shell, *rest):
    return pytest.param(shell, *rest, marks=() if shell == "bash" else pytest.mark.outside(shell))


def exits(shell):
    return {"fish": "exit $status", "pwsh": "exit $LASTEXITCODE"}.get(shell, "exit $?")


@pytest.mark.parametrize("shell", [*map(case, LINES)])
def test_the_agent_gets_its_words_and_input_and_gives_its_status(typed, provider, shell):
    words = ["call", "a b", "", '$(touch x); `y` "z" *', "--", "--help", "é"]
    line = "echo hi | claude " + " ".join(f"'{word}'" for word in words[:4]) + " -x a,b '--' --help é"
    starts, said, status = typed(shell, LINES[shell], line, exits(shell))
    assert starts == [[[*words[:4], "-x", "a,b", *words[4:]], True, "hi\n"]]
    assert (said[0], len(provider.log), status) == ("foveal: Calls: 1", 1, 3)


@pytest.mark.parametrize("shell", [*map(case, LINES)])
def test_a_command_that_calls_no_model_or_is_switched_off_runs_as_it_is(typed, tmp_path, shell):
    plant(tmp_path, {SETTINGS: "not TOML"})
    off = "$env:FOVEAL_OFF = 1; claude a" if shell == "pwsh" else "FOVEAL_OFF=1 claude a"
    starts = [[["--version"], False, ""], [["a"], False, ""]]
    assert typed(shell, "claude --version", off, exits(shell)) == (starts, [], 3)


@pytest.mark.parametrize("shell", [*map(case, LINES)])
def test_the_agent_starts_after_foveal_is_uninstalled(typed, shell):
    gone = LINES[shell].replace(" | ", " | sed s/__main__/gone/ | ", 1).replace(")", " | sed s/__main__/gone/)")
    starts, (said,), status = typed(shell, gone, "claude", exits(shell))
    assert (starts, status) == ([[[], False, ""]], 3)
    assert "no longer where it was installed" in said


@pytest.mark.parametrize(
    ("shell", "own"),
    [
        *(case(shell, "alias claude='claude mine'") for shell in ("bash", "zsh", "fish")),
        *(case(shell, "alias claude='~/bin/claude mine'") for shell in ("bash", "zsh", "fish")),
        *(case(shell, 'claude() { A=1 command claude mine "$@"; }') for shell in ("bash", "zsh")),
        ("bash", "alias claude='command claude mine'"),
        ("bash", "alias claude='cd . && claude mine'"),
        case("zsh", "alias claude='A=1 claude mine'"),
        case("pwsh", "function claude { foveal run claude mine @args }"),
    ],
)
def test_an_alias_or_function_of_the_same_name_is_kept(typed, shell, own):
    starts, said, _ = typed(shell, "claude a", before=own)
    assert (starts, said) == ([[["mine", "a"], True, ""]], ["foveal: No call to a model came through the proxy."])


@pytest.mark.parametrize(
    ("shell", "own"),
    [
        ("bash", "alias claude='env A=1 claude'"),
        case("zsh", 'claude() { env claude "$@"; }'),
        case("fish", "function claude; env claude $argv; end"),
        case("pwsh", "function claude { env claude @args }"),
    ],
)
def test_one_that_goes_around_foveal_is_named(typed, shell, own):
    starts, (said,), _ = typed(shell, "claude", before=own)
    assert starts == [[[], False, ""]]
    assert "claude goes around Foveal" in said


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"foveal.toml": "budget = "}, "not valid TOML"),
        ({".local/share/foveal/state.db": "not a database" * 99}, "state.db"),
        ({"lib/aiohttp.py": "raise ImportError('half installed')"}, "half installed"),
        ({"lib/msgspec.py": "raise ImportError('half installed')"}, "half installed"),
    ],
)
def test_the_agent_starts_once_if_foveal_cannot(typed, tmp_path, files, reason):
    plant(tmp_path, files)
    starts, (said,), status = typed("bash", "PYTHONPATH=lib claude")
    assert (starts, status) == ([[[], False, ""]], 3)
    assert said.startswith("foveal: Starting claude directly: ")
    assert reason in said


def test_calls_are_passed_on_if_the_store_fails_after_the_agent_has_started(typed, provider):
    damage = "for file in .local/share/foveal/state.db*; do seq 999 > $file; done"
    starts, said, _ = typed("bash", "claude call", damage, "claude call", "claude")
    assert ([through for _, through, _ in starts], len(provider.log)) == ([True, True, False], 2)
    assert any("Calls go out unchanged" in line for line in said)


def test_an_agent_that_starts_another_shares_its_proxy(typed, provider):
    starts, said, _ = typed("bash", "claude again")
    assert (len(starts), len(provider.log)) == (2, 1)
    assert "already go through Foveal" in said[0]
    assert said[1] == "foveal: Calls: 1"


def test_the_shell_sees_the_agent_as_if_it_had_started_it(typed, tmp_path):
    plant(tmp_path, {"foveal.py": "raise SystemExit('the project ran its own code')"})
    starts, said, status = typed("bash", "codex", "echo $?", "claude read <(echo a)", "claude interrupt", "echo 0")
    assert (said[0], starts[0], starts[2], len(starts)) == ("codex: command not found", 127, "a\n", 4)
    assert status == -signal.SIGINT


def test_only_the_agents_that_are_named_are_taken(typed):
    taken = typed("bash", "unset -f claude pi", 'eval "$(foveal init bash pi)"', "claude", "typeset -f pi >/dev/null")
    assert taken == ([[[], False, ""]], [], os.EX_OK)
