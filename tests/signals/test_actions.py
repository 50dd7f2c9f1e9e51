"""What a call did, and whether it failed."""

import pytest

from foveal.signals.actions import read_action
from foveal.signals.notable import failure_in, mentions


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("cat a.py", "reads"),
        ("cd src && nl -ba a.py | sed -n '1,40p'", "reads"),
        ("rg -n 'rm -rf|a > b' src 2>/dev/null | head", "reads"),
        ("git -C /repo status", "reads"),
        ("bash -lc 'ls -la'", "reads"),
        ("make", "runs"),
        ("ls", "reads"),
        ("pytest -q 2>&1 | tail", "runs"),
        ("cat a.py; ./release.sh", "runs"),
        ("cat $(./generate)", "runs"),
        ("find . -name '*.py' -exec ./fix {} +", "runs"),
        ("python - <<'EOF'\nrm = 1 > 0\nEOF", "runs"),
        ("make deploy", "changes"),
        ("ls build\nrm -r build", "changes"),
        ("cat <<EOF\nhello\nEOF\nrm a.py", "changes"),
        ("find . -name '*.pyc' -delete", "changes"),
        ("ls | xargs rm", "changes"),
        ("sed -E -i 's/a/b/' a.py", "changes"),
        ('echo x > "a.txt"', "changes"),
        ("CI=1 sudo git push", "changes"),
        ("curl -X POST localhost/orders", "changes"),
    ],
)
def test_a_command(command, effect):
    action = read_action("bash", [("command", command)])
    assert (action.effect, action.command) == (effect, command)


@pytest.mark.parametrize(
    ("tool", "arguments", "effect"),
    [
        ("Read", {"file_path": "/repo/Makefile"}, "reads"),
        ("open", {"path": "src/a.py"}, "reads"),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, "reads"),
        ("get_refund", {"id": "7"}, "asks"),
        ("mcp__slack__slack_list_channels", {}, "asks"),
        ("list_todos", {}, "asks"),
        ("query", {"sql": "select 1"}, "asks"),
        ("WebSearch", {"query": "x"}, "asks"),
        ("query", {"sql": "DELETE FROM orders"}, "changes"),
        *((tool, {"id": "7"}, "changes") for tool in ("purchase", "open_ticket", "check_in", "reserve_seat", "预订")),
        *((tool, {"id": "7"}, "changes") for tool in ("get_or_create_user", "search_replace", "mark_read")),
        ("change_plan", {"plan": "gold"}, "changes"),
        ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}, "changes"),
        ("TodoWrite", {"content": "Test it", "status": "pending"}, "plans"),
        ("update_plan", {"step": "Test it"}, "plans"),
        ("Agent", {"prompt": "Check it"}, "delegates"),
        ("exec", {"": 'text((await tools.exec_command({cmd: "cat a.py"})).output)'}, "reads"),
        ("exec", {"": "await tools.send_mail({})"}, "runs"),
    ],
)
def test_a_tool(tool, arguments, effect):
    assert read_action(tool, list(arguments.items())).effect == effect


@pytest.mark.parametrize(
    ("tool", "arguments", "overwrites"),
    [
        ("Write", {"file_path": "/repo/Makefile", "content": "x"}, ("/repo/Makefile",)),
        ("write_to_file", {"path": "a.py", "content": "x"}, ("a.py",)),
        ("bash", {"command": "cat > a.py <<'EOF'\nx > y\nEOF"}, ("a.py",)),
        ("bash", {"command": "echo x >> a.py"}, ()),
        ("Edit", {"file_path": "a.py", "old_string": "x", "new_string": "y"}, ()),
        ("insert_content", {"path": "a.py", "content": "x"}, ()),
    ],
)
def test_what_overwrites_a_file(tool, arguments, overwrites):
    assert read_action(tool, list(arguments.items())).overwrites == overwrites


@pytest.mark.parametrize(
    ("text", "shows_files", "reason"),
    [
        ("building\n--- FAIL: TestSync\nFAIL", False, "--- FAIL: TestSync"),
        ("Process exited with code 2\nOutput:\nno rule for x", False, "Process exited with code 2 no rule for x"),
        ("Command: ls\nProcess exited with code 1\nOutput:\n", True, "Process exited with code 1"),
        ('{"output":"no","metadata":{"exit_code":1}}', False, '{"output":"no","metadata":{"exit_code":1}}'),
        ("apply_patch verification failed: no such lines", False, "apply_patch verification failed: no such lines"),
        ("Process exited with code 0\nOutput:\nError: is what this file prints", True, ""),
        ("raise ValueError: x\n" * 60, True, ""),
        ("12 passed, 0 failed", False, ""),
    ],
)
def test_a_failure(text, shows_files, reason):
    assert failure_in(text, flagged=False, shows_files=shows_files) == reason


@pytest.mark.parametrize(("cue", "offsets"), [("never ", [18]), ("key", [29]), ("$5", [38])])
def test_a_cue_is_found_only_where_it_begins_a_word(cue, offsets):
    assert [at for at, _ in mentions(cue, "whenever a monkey never sets_keys: usd$5")] == offsets
