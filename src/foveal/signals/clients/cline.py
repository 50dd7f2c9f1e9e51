"""Cline and Roo Code. Their calls are XML in a reply or native, and the results open alike either way."""

from foveal.signals.clients.table import Client, Frame

_RESULT = r"\[\w+(?: (?:for|to|in) [^\n]*)?\] Result:\s*"
_FROM_THE_USER = (
    Frame(
        "refusal",
        rf"(?:{_RESULT})?The user denied this operation.*?<(feedback|user_message)>\s*(?P<quote>.*?)\s*</\1>",
    ),
    Frame("refusal", rf"(?:{_RESULT})?The user denied this operation(?P<quote>)"),
    Frame("refusal", r'\{"status": ?"denied".*?"feedback": ?"(?P<quote>.*)"\}'),
    Frame(
        "words",
        rf"(?:{_RESULT})?(?:The user (?:has )?(?:provided|approved)[^<]*)?"
        r"<(feedback|answer|user_message)>\s*(?P<quote>.*?)\s*</\1>",
    ),
    Frame("words", r"Command is still running in the user's terminal.*<feedback>\s*(?P<quote>.*?)\s*</feedback>"),
)

CLIENT = Client(
    wrappers={"<environment_details>": "</environment_details>"},
    texts=(
        *_FROM_THE_USER,
        Frame("output follows", _RESULT),
        Frame("setting", r"# (?:VSCode|Visual Studio Code) .*?(?P<quote># Current Mode\n.*?)(?:\n\n#|\Z)", "mode"),
        Frame("words", r"\[TASK RESUMPTION\].*?<user_message>\s*(?P<quote>.*?)\s*</user_message>"),
        Frame("event", r"\[TASK RESUMPTION\]"),
        Frame("passing", r"\[ERROR\] You did not use a tool|# (?:VSCode|Visual Studio Code) |# task_progress"),
    ),
    results=_FROM_THE_USER,
    errors=(r"The tool execution failed with",),
    effects={"new_task": "delegates", "attempt_completion": "asks", "plan_mode_respond": "asks"},
)
