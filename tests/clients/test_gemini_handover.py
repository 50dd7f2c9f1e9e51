"""What binds the real Gemini CLI is still in view after two cuts. A plan can be rejected only at its terminal."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from pathlib import Path

from tests.clients.isolation import isolated
from tests.clients.programs import FOVEAL, KEY, QUIET
from tests.clients.task import write_parts
from tests.clients.test_agents import GEMINI_SETTINGS, NOT_LOOPING, settle
from tests.support.outside import program
from tests.support.provider import Call, Provider, Reply
from tests.support.trees import plant

RULE, TO_DO, FEEDBACK = "Amounts here are whole cents.", "Count the crates", "leave the users table alone"
PLAN, LAST = "1. Drop the users table.", "All parts are read."
ENTER, DOWN = "\r", "\x1b[B"
CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def steps(seen):
    def call(name, **arguments):
        return Reply(calls=[Call(name, arguments)])

    yield
    yield call("write_todos", todos=[{"description": TO_DO, "status": "in_progress"}])
    yield call("read_file", file_path="billing/tax.py")
    yield call("enter_plan_mode", reason="The change is large.")
    (plans,) = Path.home().glob(".gemini/tmp/**/plans")
    yield call("write_file", file_path=str(plans / "tables.md"), content=PLAN)
    request = yield call("exit_plan_mode", plan_filename="tables.md")
    seen["verdict"], cuts = request.results[-1], 0
    for part in range(32):
        before, request = request, (yield call("read_file", file_path=f"part{part}.txt"))
        if (cuts := cuts + (len(request.items) < len(before.items))) == 2:
            seen["view"] = request.text
            break
    while True:
        yield Reply(LAST)


def converse(command, folder, script):
    """Runs the command at a terminal, and presses each key once the screen shows the text that goes before it."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (50, 160))
    variables = os.environ | QUIET | {"GEMINI_API_KEY": KEY, "TERM": "xterm", "NO_COLOR": "1"}
    with subprocess.Popen(command, cwd=folder, env=variables, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            for awaited, keys in script:
                screen, deadline = "", time.monotonic() + 120
                while not re.search(awaited, screen):
                    assert select.select([ours], [], [], max(0, deadline - time.monotonic()))[0], screen[-3_000:]
                    screen += CONTROL.sub("", os.read(ours, 65_536).decode(errors="replace"))
                time.sleep(0.2)  # Gemini CLI takes an Enter that comes hard on other keys for part of a paste.
                os.write(ours, keys.encode())
        finally:
            process.terminate()
            os.close(ours)


@isolated
def test_gemini_cli_keeps_a_folder_rule_a_rejection_and_its_to_do_list(tmp_path):
    write_parts(tmp_path)
    plant(tmp_path, {"billing/GEMINI.md": RULE, "billing/tax.py": "RATE = 19\n"})
    signed_in = {"security": GEMINI_SETTINGS["security"] | {"auth": {"selectedType": "gemini-api-key"}}}
    settle({".gemini/settings.json": GEMINI_SETTINGS | signed_in})
    seen = {}
    next(script := steps(seen))
    gemini = [program("gemini"), "--model", "gemini-2.5-pro", "--prompt-interactive", "Move the tables."]
    keys = [
        ("Allow once", ENTER),  # The to-do list.
        ("(?s)Enter Plan Mode.*Allow once", ENTER),
        ("Type your feedback", DOWN),
        (r"● 2\.", DOWN),
        (r"● 3\.", FEEDBACK),
        (FEEDBACK, ENTER),
        (LAST, ""),
    ]
    with Provider(lambda request: script.send(request) if request.tools else NOT_LOOPING) as provider:
        converse([*FOVEAL, "serve", "--budget=30000", "--upstream", provider.url, "--", *gemini], tmp_path, keys)
    assert provider.rejections == []
    assert "Plan rejected" in seen["verdict"]
    kept = (RULE, f"[in_progress] {TO_DO}", f"Plan rejected. User feedback: {FEEDBACK}", "Switching to Plan mode")
    assert [text for text in kept if text not in seen["view"]] == []
