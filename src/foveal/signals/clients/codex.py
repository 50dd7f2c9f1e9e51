"""Codex."""

from foveal.signals.clients.table import Client, Frame

CLIENT = Client(
    texts=(
        Frame("setting", r"<environment_context>", "environment"),
        Frame("setting", r"<(?P<name>(?:collaboration|multi_agent|persistent)_mode|multi_agent_role|git_attribution)>"),
        Frame(
            "setting", r"<(?P<name>(?:permissions |apps_|catalog_apps_|environments_|plugins_|skills_)instructions)>"
        ),
        Frame("setting", r"<(?P<name>managed_developer_instructions|model_switch|model_catalog|side_conversation)>"),
        Frame("words", r'<codex_internal_context source="user_goal">\s*(?P<quote>.*?)\s*</codex_internal_context>'),
        Frame("words", r"# (?:Context from my IDE|Files mentioned by the user).*## My request for Codex:(?P<quote>.*)"),
        Frame("instructions", r'<(?P<name>codex_internal_context(?: source="\w+")?|codex_delegation|goal_context)'),
        Frame(
            "instructions", r"# AGENTS\.md instructions(?: for (?P<name>[^\n]+)|\n)|<user_instructions>", "AGENTS.md"
        ),
        Frame("instructions", r"<skill>\s*<name>(?P<name>[^<]+)"),
        Frame("instructions", r"Another language model started to solve this problem", "summary"),
        Frame("report", r"<(?:subagent|agent_message_board)_notification>|<user_action>|Message Type: \w+\nTask name:"),
        Frame("event", r"<turn_aborted>|<hook_prompt\b|<heartbeat>|Warning: apply_patch was requested"),
        Frame("output", r"<user_shell_command>|<(external_\w+)>.*</\1>\s*\Z"),
        Frame("passing", r"<(?:recommended_plugins|current_time_\w+|context_window_reminder|image_resize_notice)>"),
        Frame(
            "passing",
            r"</?image(?: name=[^\n]*)?>\Z|Warning: (?:The maximum number of unified|Your account was flagged)",
        ),
    ),
    results=(Frame("refusal", r"[^\n:]{,80}\b(?:rejected|aborted) by user(?! approval)[^\n:]{,80}\s*\Z(?P<quote>)"),),
    effects={
        **dict.fromkeys(("spawn_agent", "wait_agent", "send_input", "close_agent"), "delegates"),
        **dict.fromkeys(("write_stdin", "exec", "wait"), "runs"),
    },
    errors=(r"apply_patch verification failed|failed to parse function arguments|write_stdin failed",),
    headers=(
        r"Command: .*|Chunk ID: \w+|Wall time:? [\d.]+ seconds|Original token count: \d+|Total output lines: \d+",
        r"Process (?:exited with code|running with session ID) -?\d+|Script completed|Output:",
    ),
    scripts=(r"""exec_command\(\{\s*["']?cmd["']?:\s*("(?:[^"\\]|\\.)*")""",),
    starts=(r"(?:[^\n]*\n){,4}Process running with session ID (\d+)", r"""\{"agent_id": ?"([\w-]+)", ?"nickname"""),
    ends=(r"Process exited with code|[Uu]nknown (?:process|session) id", r'"(?:completed|errored|previous_status)":'),
)
