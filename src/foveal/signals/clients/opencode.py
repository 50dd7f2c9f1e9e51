"""OpenCode."""

from foveal.signals.clients.table import Client, Frame

CLIENT = Client(
    wrappers={"<system-reminder>": "</system-reminder>", "<system-update>": "</system-update>"},
    attachments={r"Called the \w+ tool with the following input: \{[^\n]*\Z|Reading MCP resource: [^\n]*\Z": ""},
    texts=(
        Frame("mode ends", r"Your operational mode has changed from (?P<name>\w+)"),
        Frame("instructions", r"Instructions from: (?P<name>[^\n]+)"),
        Frame("instructions", r"<conversation-checkpoint>", "summary"),
        Frame("report", r'<task id="[^"]+" state="'),
        Frame(
            "event", r"The plan at \S+ has been approved|A plan file exists at |Use the above message and context to"
        ),
        Frame(
            "output", r"Called the \w+ tool with the following input|Read tool failed to read |Shell command: [^\n]*\n"
        ),
        Frame("passing", r"Continue if you have next steps|The following tool was executed by the user\s*\Z"),
        Frame("passing", r"The previous request exceeded the provider's|Summarize the task tool output above and"),
        Frame(
            "passing", r"Attached media from tool result:|ERROR: Cannot read [^\n]*Inform the user|\[Binary MCP reso"
        ),
        Frame("passing", r"Note: The user (?:opened the file|selected) |CRITICAL - MAXIMUM STEPS REACHED"),
    ),
    results=(
        Frame("refusal", r"(?:Error: )?The user (?:rejected permission|dismissed this question)[^:]*\Z(?P<quote>)"),
        Frame("instructions", r'<skill_content name="(?P<name>[^"]+)', tools="skill"),
    ),
    starts=(r'<task id="([^"]+)" state="running"',),
    ends=(r'" state="(?:completed|error)">',),
    errors=(r"The user has specified a rule which prevents",),
    effects={
        **dict.fromkeys(("todowrite", "plan_exit"), "plans"),
        **dict.fromkeys(("webfetch", "websearch"), "asks"),
        "task": "delegates",
        "todoread": "reads",
    },
)
