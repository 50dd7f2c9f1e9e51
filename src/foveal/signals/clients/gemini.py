"""Gemini CLI, and Qwen Code, which derives from it."""

from foveal.signals.clients.table import Client, Frame

_FOLDER_RULES = "--- Newly Discovered Project Context ---"

CLIENT = Client(
    wrappers={"<hook_context>": "</hook_context>", _FOLDER_RULES: "--- End Project Context ---"},
    attachments={
        r"\s*(?:--- Content from referenced \w+ ---|Content from @[^\n]*:)\s*\Z": r"\s*--- End of content ---\Z"
    },
    texts=(
        Frame("words", r"User (?:steering update|hints):\s*<user_input>\s*(?P<quote>.*?)\s*</user_input>"),
        Frame("setting", r"<session_context>", "environment"),
        Frame(
            "instructions", rf"{_FOLDER_RULES}\s*(?P<quote>(?:--- Context from: (?P<name>[^\n]+) ---)?.*)\n--- End P"
        ),
        Frame("instructions", r"<(?:state_snapshot|intent_summary)>|### \[System Note: Conversation Hist", "summary"),
        Frame("mode ends", r"User has manually exited Plan Mode", "plan"),
        Frame("report", r"<hook_context>"),
        Frame("output", r"Background execution update:\n|I ran the following shell command:\n```sh\n"),
        Frame("passing", r"System: (?:Please continue\.\s*\Z|Potential loop detected)|\[System: You previously "),
        Frame(
            "passing", r"Here is (?:a summary of changes in )?the user's editor context|- \*\*Workspace Directories:"
        ),
        Frame("passing", r"\[Continuing from previous AI|You have [^\n.]+\. You have one final chance to complete"),
    ),
    results=(
        Frame("refusal", r"\[Operation Cancelled\] (?:Reason: )?User[^\n.:]*\.?\s*\Z(?P<quote>)"),
        Frame("refusal", r"\[Operation Cancelled\] (?:Reason: )?User"),
        Frame("refusal", r"User dismissed ask_user dialog(?P<quote>)", tools="ask_user"),
        Frame("mode", r"Switching to Plan mode", "plan", tools="enter_plan_mode"),
    ),
    effects={
        **dict.fromkeys(("enter_plan_mode", "exit_plan_mode", "tracker_create_task", "tracker_update_task"), "plans"),
        **dict.fromkeys(("codebase_investigator", "invoke_agent"), "delegates"),
        **dict.fromkeys(("update_topic", "tracker_visualize", "google_web_search"), "asks"),
    },
    errors=(r"Tool execution denied by policy|Plan file (?:does not exist|is empty)",),
    headers=(r"<untrusted_context[^>\n]*>",),
    starts=(r"(?:<untrusted_context[^>\n]*>\n)?Command (?:is running in|moved to) background\W+PID: (\d+)",),
    ends=(r"background-\d+\.log\]",),
)
