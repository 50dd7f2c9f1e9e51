"""The pi coding agent."""

from foveal.signals.clients.table import Client, Frame

CLIENT = Client(
    texts=(
        Frame("instructions", r"The conversation history before this point was compacted", "summary"),
        Frame("mode", r"\[PLAN MODE ACTIVE\]", "plan"),
        Frame("plan", r"\[EXECUTING PLAN"),
        Frame("report", r"The following is a summary of a branch"),
        # The file may hold such a tag itself, so the user speaks only after the last.
        Frame("words", r'<(skill|file) name="[^"]+"(?: location=|>)(?>.*</\1>)\s*(?P<quote>\S.*)'),
        Frame("instructions", r'<skill name="(?P<name>[^"]+)" location='),
        Frame("output", r"Ran `[^\n]*`\n(?:```|\(no output\))|<file name=\"[^\"]+\">"),
        Frame("passing", r"Attached image\(s\) from tool result:"),
    ),
)
