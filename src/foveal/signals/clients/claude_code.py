"""Claude Code and the Claude Agent SDK."""

from foveal.signals.clients.common import ASKING
from foveal.signals.clients.table import Client, Frame

CLIENT = Client(
    wrappers={"<system-reminder>": "</system-reminder>"},
    texts=(
        Frame(
            "words",
            r"The user sent (?:a|a new|the following) message[^\n]*\n(?P<quote>.*?)"
            r"(?:\n+(?:This is how Claude Code|IMPORTANT: After completing|Please address this message)[^\n]*)?\s*\Z",
        ),
        Frame("mode goes on", r"(?P<name>\w+) mode still active"),
        Frame("instructions", r"Contents of (?P<name>[^\n]+?\.md)\b"),
        Frame("instructions", r"Base directory for this skill: (?P<name>[^\n]+)"),
        Frame("instructions", r"This session is being continued from", "summary"),
        Frame("report", r"(?:\[SYSTEM NOTIFICATION.*?)?(?P<quote><task-notification>.*)"),
        Frame("report", r"(?:Another Claude session|The coordinator) sent a message|A message arrived from \S+ while"),
        Frame("report", r"<(?:(?:agent|cross-session|non-user|teammate)-message|subagent_hand_back|channel source)\b"),
        Frame("event", r"\[Request interrupted by user[^\n]*\]\s*\Z|<local-command-\w+>|Operation stopped by hook"),
        Frame("event", r"[\w:]+ hook (?:feedback|blocking error|stopped)|Note: \S+ was modified|Goal check-in: "),
        Frame("output", r"<(?:bash-std(?:out|err)|mcp-resource|webhook-payload)\b|Result of calling the \w+ tool"),
        Frame("passing", r"Your tool call was malformed|The turn did not end: a tool|Output token limit hit\."),
        Frame("passing", r"\[Your previous response had no|Continue from where you left off and finish the response\."),
        Frame("passing", r"\[Image:? (?:source|original|not shown)[^\n]*\]\Z|PDF (?:file read|pages extracted): "),
        Frame(
            "passing", r"<system>One or more messages|The PermissionDenied hook indicated|Caveat: The messages below"
        ),
        Frame("passing", r"Tool loaded\.\s*\Z|<total_tokens>|<new-diagnostics>|<ide_\w+>|Whenever you read a file"),
        Frame("passing", r"The (?:task tools|TodoWrite tool) ha\w+n't been used|The user hasn't heard from you"),
        Frame("passing", r"Warning: the file exists but|This is a reminder that your todo list|Your todo list has"),
    ),
    results=(
        Frame("refusal", r"The user doesn't want to [^:]*wait for the user to tell you how to proceed(?P<quote>)"),
        Frame("refusal", r"Permission (?:for this tool use|to use).*?(?:the user said|[Rr]eason):"),
        Frame("refusal", r"Permission (?:for this tool use was|to use .*? has been) denied(?P<quote>)"),
        Frame("refusal", r"The user (?:wants to clarify these|wants a new plan|chose to stay in plan mode)"),
        Frame(
            "words",
            r"(?:User has answered your questions|Your questions have been answered): "
            r"(?P<quote>.*?)(?:\. You can now continue[^\n]*)?\s*\Z",
            tools=ASKING,
        ),
        Frame("mode", r"Entered plan mode", "plan", tools="EnterPlanMode"),
    ),
    effects={
        **dict.fromkeys(("Task", "Agent", "TaskOutput", "SendMessage"), "delegates"),
        **dict.fromkeys(("LSP", "NotebookRead", "ToolSearch", "Skill", "TaskList", "TaskGet"), "reads"),
        **dict.fromkeys(("TaskCreate", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"), "plans"),
        "BashOutput": "runs",
    },
    errors=(r"<tool_use_error>|E[A-Z]{4,8}: |File does not exist|File content \(.*exceeds|Permission for this ",),
    starts=(
        r"Command (?:running in|was \w+ \w+ the) background.{,40}? ID: (\w+)",
        r"Async agent launched.*?agentId: (\w+)",
    ),
    ends=(r"<status>(?:completed|failed|killed|stopped)", r"Successfully (?:killed|stopped)"),
)
