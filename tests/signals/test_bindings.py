"""What stays in force, on Gemini CLI's own wordings."""

import pytest

from foveal import Context
from tests.support.conversations import talk_in

PLAN = "1. Drop the users table."
TODOS = {"todos": [{"description": "Count the crates", "status": "pending"}]}


def in_force(talk):
    bindings = Context().session(talk.body).draft.conversation.history.bindings
    return {matter: binding.text for (matter, _), binding in bindings.in_force.items()}


def planned(verdict):
    talk = talk_in("gemini").use("write_todos", TODOS, "Successfully updated the todo list.")
    talk.use("enter_plan_mode", {"reason": "It is large."}, "Switching to Plan mode.")
    talk.use("write_file", {"file_path": "/p/plans/tables.md", "content": PLAN}, "Successfully created the file.")
    return talk.use("exit_plan_mode", {"plan_filename": "tables.md"}, verdict)


@pytest.mark.parametrize("verdict", ["Plan rejected. No feedback provided.", "Plan file does not exist: a.md."])
def test_a_plan_that_was_not_approved_leaves_the_mode_and_the_to_do_list(verdict):
    assert in_force(planned(verdict)) == {"mode": "Switching to Plan mode.", "to-do list": "[pending] Count the crates"}


def test_an_approved_plan_ends_the_mode():
    bindings = in_force(planned("Plan approved. Switching to Default mode."))
    assert (bindings.keys(), PLAN in bindings["plan"]) == ({"plan", "to-do list"}, True)


def test_the_trackers_tasks_are_a_to_do_list():
    talk = talk_in("gemini")
    for number, title in (("a1", "Pack"), ("b2", "Go")):
        talk.use("tracker_create_task", {"title": title}, f"Created task {number}: {title}")
    talk.use("tracker_update_task", {"id": "a1", "status": "closed"}, "Updated task a1. Status: closed")
    assert in_force(talk) == {"to-do list": "#a1 [closed] Pack\n#b2 [pending] Go"}


def test_a_background_command_runs_until_its_log_is_reported():
    started = "Command is running in background. PID: 4021. Initial output:\n"
    talk = talk_in("gemini").use("run_shell_command", {"command": "make serve"}, started)
    assert in_force(talk) == {"running": "4021"}
    ended = "[Background command completed successfully. Output saved to /p/background-4021.log]"
    assert in_force(talk.reply("Waiting.").say(f"Background execution update:\n{ended}")) == {}


def test_a_folders_rules_are_kept_without_the_file_that_led_to_them():
    rules = "--- Context from: /p/GEMINI.md ---\nUse cents.\n--- End of Context from: /p/GEMINI.md ---"
    output = f"RATE = 19\n\n--- Newly Discovered Project Context ---\n{rules}\n--- End Project Context ---"
    assert in_force(talk_in("gemini").use("read_file", {"file_path": "tax.py"}, output)) == {"instructions": rules}
