"""What is particular to each agent client, one table for each.

A request does not say which client sent it, and their wordings do not clash, so the tables are read as one.
"""

import re
from typing import Literal, TypeAlias

from msgspec import Struct

Effect: TypeAlias = Literal["reads", "asks", "runs", "changes", "plans", "delegates"]
"""`reads` shows files and `asks` looks up anything else. A command that `runs` may have changed something."""

Meaning: TypeAlias = Literal[
    "words",  # The user's own.
    "refusal",  # The user's too, on stopping a call.
    "output",  # A tool's, though it comes in the user's role.
    "output follows",  # The same, in the blocks after this one.
    "report",  # A sub-agent's or a background job's.
    "event",  # Something happened in the client, such as an interruption.
    "passing",  # Housekeeping, which the client says again when it matters.
    "instructions",
    "setting",  # Holds until the next of the same name.
    "plan",  # Approved by the user, which also ends planning.
    "mode",
    "mode goes on",
    "mode ends",
]


class Frame:
    """A wording that opens a text and says what it is.

    The group `quote` holds the part worth keeping, if that is not all of it. The group `name` says which mode, file or
    setting is meant, where `name` does not. With `tools`, a pattern for names, it counts only in their results.
    """

    def __init__(self, meaning: Meaning, pattern: str, name: str = "", tools: str = "") -> None:
        self.meaning, self.name, self.tools = meaning, name, re.compile(tools) if tools else None
        self.match = re.compile(rf"\s*+(?:{pattern})", re.DOTALL).match


class ClientTable(Struct, frozen=True, kw_only=True):
    wrappers: dict[str, str] = {}
    """The marks before and after what the client adds to someone else's text."""
    attachments: dict[str, str] = {}
    """Patterns for a block that announces files, and for the last of the blocks that hold them."""
    texts: tuple[Frame, ...] = ()
    """For messages and for wrappers. A wording that a person may well type, such as "Please continue.", has none."""
    results: tuple[Frame, ...] = ()
    effects: dict[Effect, str] = {}
    """The names of the tools that have each, where a name does not tell."""
    errors: tuple[str, ...] = ()
    """Patterns for how a result begins when the client itself could not carry out the call."""
    headers: tuple[str, ...] = ()
    """Patterns for the lines that the client puts above a command's output."""
    scripts: tuple[str, ...] = ()
    """Patterns for a shell command, as a JSON string, inside the code that a call runs."""
    starts: tuple[str, ...] = ()
    """Patterns for a result that leaves work running. The group is the work's id."""
    ends: tuple[str, ...] = ()
    """Patterns for a text that names such an id and says that the work is over."""


HELD_BACK = "Foveal held this call back"
_ASKING = r"(?i)question|clarify|(.*[_.])?(ask_?(user|human|follow_?up|clarif)\w*|(request|get)_?(user|human)_?input)"
"""Tools that put a question to the user. One named `ask_question` may put it to a search engine."""
_PLANNING = r"(?i)(?:.*[_.])?(?:exit_?plan_?mode|plan_exit)"
_MARKS, _MODE = r"[\s#*\[]*", r"(?P<name>[\w-]+) mode"
_REFUSED = r"(?:denied|declined|rejected|refused|cancell?ed|dismissed|blocked|stopped|interrupted|skipped|not approved)"
_CALL = r"[^\n.:]{,60}?\b(?:tool|call|command|edit|change|write|permission|action|operation|execution|plan|question)"
_REFUSAL = (
    r"(?i:\W{,3}(?:error\W+)?(?:(?:the )?user (?:has |explicitly )*"
    rf"(?:{_REFUSED}|(?:did|does) ?n[o']t (?:want|approve|allow)|chose not)(?:{_CALL}|(?: it| this)?[.:,])"
    rf"|(?:{_CALL}[^\n.:]{{,40}}? )?{_REFUSED} by (?:the )?user\b(?! approval)))"
)
"""The shape of a sentence in which the user stops a call. Clients reword theirs from one release to the next."""

_CLAUDE_CODE = ClientTable(
    wrappers={"<system-reminder>": "</system-reminder>"},
    texts=(
        Frame(
            "words",
            r"The user sent (?:a|a new|the following) message[^\n]*\n(?P<quote>.*?)"
            r"(?:\n(?:This is how Claude Code|IMPORTANT: After completing|Please address this message)[^\n]*\s*)?\Z",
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
        Frame("passing", r"<system>One or more messages|The PermissionDenied hook|Caveat: The messages below"),
        Frame("passing", r"Tool loaded\.\s*\Z|<total_tokens>|<new-diagnostics>|<ide_\w+>|Whenever you read a file"),
        Frame("passing", r"The (?:task tools|TodoWrite tool) ha\w+n't been used|The user hasn't heard from you"),
        Frame("passing", r"Warning: the file exists but|This is a reminder that your todo list|Your todo list has"),
    ),
    results=(
        Frame("refusal", r"The user doesn't want to [^:]*wait for the user to tell you how to proceed(?P<quote>)"),
        Frame("refusal", r"Permission (?:for this tool use|to use).*?(?:the user said|[Rr]eason):"),
        Frame("refusal", r"Permission (?:for this tool use was|to use .*? has been) denied(?P<quote>)"),
        Frame("refusal", r"The user (?:wants to clarify these|wants a new plan|chose to stay in plan mode)"),
        Frame("mode", r"Entered plan mode", "plan", tools="EnterPlanMode"),
    ),
    effects={
        "delegates": "Task Agent TaskOutput SendMessage",
        "reads": "LSP NotebookRead ToolSearch Skill TaskList TaskGet",
        "plans": "TaskCreate TaskUpdate EnterPlanMode ExitPlanMode",
        "runs": "BashOutput",
    },
    errors=(r"<tool_use_error>|E[A-Z]{4,8}: |File does not exist|File content \(.*exceeds|Permission for this ",),
    starts=(
        r"Command (?:running in|was \w+ \w+ the) background.{,40}? ID: (\w+)",
        r"Async agent launched.*?agentId: (\w+)",
    ),
    ends=(r"<status>(?:completed|failed|killed|stopped)", r"Successfully (?:killed|stopped)"),
)

_CODEX = ClientTable(
    texts=(
        Frame("setting", r"<(?P<name>environment_context|skills_instructions)>"),
        Frame("setting", r"<(?P<name>(?:collaboration|multi_agent|persistent)_mode|multi_agent_role|git_attribution)>"),
        Frame("setting", r"<(?P<name>(?:permissions |(?:catalog_)?apps_|environments_|plugins_)instructions)>"),
        Frame("setting", r"<(?P<name>managed_developer_instructions|model_switch|model_catalog|side_conversation)>"),
        Frame("words", r'<codex_internal_context source="user_goal">(?P<quote>.*?)</codex_internal_context>'),
        Frame("words", r"# (?:Context from my IDE|Files mentioned by the user).*## My request for Codex:(?P<quote>.*)"),
        Frame("instructions", r'<(?P<name>codex_internal_context(?: source="\w+")?|codex_delegation|goal_context)'),
        Frame("instructions", r"# AGENTS\.md instructions(?: for (?P<name>[^\n]+)|\n)|<user_instructions>", "rules"),
        Frame("instructions", r"<skill>\s*<name>(?P<name>[^<]+)"),
        Frame("instructions", r"Another language model started to solve this problem", "summary"),
        Frame("report", r"<(?:subagent|agent_message_board)_notification>|<user_action>|Message Type: \w+\nTask name:"),
        Frame("event", r"<turn_aborted>|<hook_prompt\b|<heartbeat>|Warning: apply_patch was requested"),
        Frame("output", r"<user_shell_command>|<(external_\w+)>.*</\1>\s*\Z"),
        Frame("passing", r"<(?:recommended_plugins|current_time_\w+|context_window_reminder|image_resize_notice)>"),
        Frame("passing", r"</?image(?: name=[^\n]*)?>\Z|Warning: (?:The maximum number of unified|Your account was)"),
    ),
    results=(Frame("refusal", r"[^\n:]{,80}\b(?:rejected|aborted) by user(?! approval)[^\n:]{,80}\s*\Z(?P<quote>)"),),
    effects={"delegates": "spawn_agent wait_agent send_input close_agent", "runs": "write_stdin exec wait"},
    errors=(r"apply_patch verification failed|failed to parse function arguments|write_stdin failed",),
    headers=(
        r"Command: .*|Chunk ID: \w+|Wall time:? [\d.]+ seconds|Original token count: \d+|Total output lines: \d+",
        r"Process (?:exited with code|running with session ID) -?\d+|Script completed|Output:",
    ),
    scripts=(r"""exec_command\(\{\s*["']?cmd["']?:\s*("(?:[^"\\]|\\.)*")""",),
    starts=(r"(?:[^\n]*\n){,4}Process running with session ID (\d+)", r"""\{"agent_id": ?"([\w-]+)", ?"nickname"""),
    ends=(r"Process exited with code|[Uu]nknown (?:process|session) id", r'"(?:completed|errored|previous_status)":'),
)

_OPENCODE = ClientTable(
    wrappers={"<system-reminder>": "</system-reminder>", "<system-update>": "</system-update>"},
    attachments={r"Called the \w+ tool with the following input: \{[^\n]*\Z|Reading MCP resource: [^\n]*\Z": ""},
    texts=(
        Frame("mode ends", r"Your operational mode has changed from (?P<name>\w+)"),
        Frame("instructions", r"Instructions from: (?P<name>[^\n]+)"),
        Frame("instructions", r"<conversation-checkpoint>", "summary"),
        Frame("report", r'<task id="[^"]+" state="'),
        Frame("event", r"The plan at \S+ has been approved|A plan file exists at |Use the above message and context"),
        Frame("output", r"Called the \w+ tool with the following input|Read tool failed to |Shell command: [^\n]*\n"),
        Frame("passing", r"Continue if you have next steps|The following tool was executed by the user\s*\Z"),
        Frame("passing", r"The previous request exceeded the provider's|Summarize the task tool output above and"),
        Frame("passing", r"Attached media from tool result:|ERROR: Cannot read [^\n]*Inform the user|\[Binary MCP "),
        Frame("passing", r"Note: The user (?:opened the file|selected) |CRITICAL - MAXIMUM STEPS REACHED"),
    ),
    results=(Frame("instructions", r'<skill_content name="(?P<name>[^"]+)', tools="skill"),),
    starts=(r'<task id="([^"]+)" state="running"',),
    ends=(r'" state="(?:completed|error)">',),
    errors=(r"The user has specified a rule which prevents",),
    effects={"plans": "todowrite plan_exit", "asks": "webfetch websearch", "delegates": "task", "reads": "todoread"},
)

# Cline and Roo Code. Their calls are XML in a reply or native, and the results open alike either way.
_RESULT = r"\[\w+(?: (?:for|to|in) [^\n]*)?\] Result:\s*"
_FEEDBACK = r"<(feedback|answer|user_message)>(?P<quote>.*?)</\1>"
_FROM_THE_USER = (
    Frame("refusal", rf"(?:{_RESULT})?The user denied this operation.*?{_FEEDBACK}"),
    Frame("refusal", rf"(?:{_RESULT})?The user denied this operation(?P<quote>)"),
    Frame("refusal", r'\{"status": ?"denied".*?"feedback": ?"(?P<quote>.*)"\}'),
    Frame("words", rf"(?:{_RESULT})?(?:The user (?:has )?(?:provided|approved)[^<]*)?{_FEEDBACK}"),
    Frame("words", r"Command is still running in the user's terminal.*<feedback>(?P<quote>.*?)</feedback>"),
)
_CLINE = ClientTable(
    wrappers={"<environment_details>": "</environment_details>"},
    texts=(
        *_FROM_THE_USER,
        Frame("output follows", _RESULT),
        Frame("setting", r"# (?:VSCode|Visual Studio Code) .*?(?P<quote># Current Mode\n.*?)(?:\n\n#|\Z)", "mode"),
        Frame("words", r"\[TASK RESUMPTION\].*?<user_message>(?P<quote>.*?)</user_message>"),
        Frame("event", r"\[TASK RESUMPTION\]"),
        Frame("passing", r"\[ERROR\] You did not use a tool|# (?:VSCode|Visual Studio Code) |# task_progress"),
    ),
    results=_FROM_THE_USER,
    errors=(r"The tool execution failed with",),
    effects={"delegates": "new_task", "asks": "attempt_completion plan_mode_respond"},
)

# Gemini CLI, and Qwen Code, which derives from it.
_FOLDER_RULES = "--- Newly Discovered Project Context ---"
_GEMINI_CLI = ClientTable(
    wrappers={"<hook_context>": "</hook_context>", _FOLDER_RULES: "--- End Project Context ---"},
    attachments={r"\s*(?:--- Content from referenced .*|Content from @.*:)\s*\Z": r"\s*--- End of content ---\Z"},
    texts=(
        Frame("words", r"User (?:steering update|hints):\s*<user_input>(?P<quote>.*?)</user_input>"),
        Frame("setting", r"<session_context>", "environment"),
        Frame("instructions", rf"{_FOLDER_RULES}\s*(?P<quote>(?:--- Context from: (?P<name>[^\n]+) ---)?.*)\n"),
        Frame("instructions", r"<(?:state_snapshot|intent_summary)>|### \[System Note: Conversation Hist", "summary"),
        Frame("mode ends", r"User has manually exited Plan Mode", "plan"),
        Frame("report", r"<hook_context>"),
        Frame("output", r"Background execution update:\n|I ran the following shell command:\n```sh\n"),
        Frame("passing", r"System: (?:Please continue\.\s*\Z|Potential loop detected)|\[System: You previously "),
        Frame("passing", r"Here is (?:a summary of changes in )?the user's editor context|- \*\*Workspace Dir"),
        Frame("passing", r"\[Continuing from previous AI|You have [^\n.]+\. You have one final chance to complete"),
    ),
    results=(
        Frame("refusal", r"\[Operation Cancelled\] (?:Reason: )?User|User dismissed ask_user dialog"),
        Frame("mode", r"Switching to Plan mode", "plan", tools="enter_plan_mode"),
    ),
    effects={
        "plans": "enter_plan_mode exit_plan_mode tracker_create_task tracker_update_task",
        "delegates": "codebase_investigator invoke_agent",
        "asks": "update_topic tracker_visualize google_web_search",
    },
    errors=(r"Tool execution denied by policy|Plan file (?:does not exist|is empty)",),
    headers=(r"<untrusted_context[^>\n]*>",),
    starts=(r"(?:<untrusted_context[^>\n]*>\n)?Command (?:is running in|moved to) background\W+PID: (\d+)",),
    ends=(r"background-\d+\.log\]",),
)

_PI = ClientTable(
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

# aider, which has no tools and says everything in the user's role, even the requests in its worked examples.
_AIDER = ClientTable(
    texts=(
        Frame("instructions", r"(?:I have|These files have been) \*added these files to the", "files in the chat"),
        Frame("instructions", r"These are some files we have been discussing that we may", "files in the chat"),
        Frame("instructions", r"Here are some READ ONLY files", "read-only files"),
        Frame("instructions", r"I spoke to you previously about a number of things", "summary"),
        Frame("words", r"# Question: (?P<quote>.*?)\n# Relevant docs:"),
        Frame("output", r"Here are summaries of some files|I ran this command:|# \d+ SEARCH/REPLACE blocks? failed"),
        Frame("output", r"# Fix any errors below, if possible|Here is the content of http\S+:\n\n|UnifiedDiffNo"),
        Frame("output", r"I am working with you on code in a git repository\.\s+Here are summaries"),
        Frame("event", r"I committed the changes with git hash|I updated the files\.\s*\Z|I did `git reset --hard"),
        Frame("event", r"I switched to a new code base|I added these files to the chat: |\^C KeyboardInterrupt"),
        Frame("event", r"I edited the files myself\.\s*\Z|I have updated the set of files added to the chat"),
        Frame("passing", r"I am not sharing (?:any files|the full contents)|I didn't see any properly formatted"),
        Frame("passing", r"Don't try and edit any existing code without|Image file: [^\n]+\.\w{3,4}\Z"),
        Frame("passing", r"Change (?:get_factorial\(\) to use math\.factorial|the greeting to be more casual)\Z"),
        Frame("passing", r"(?:Refactor hello\(\) into its own file|Replace is_prime with a call to sympy)\.\Z"),
    ),
)

# Conventions that many agents share, for those that have no table of their own.
_COMMON = ClientTable(
    wrappers={"<system_reminder>": "</system_reminder>"},
    texts=(
        Frame("output", r"(?i:<(?:returncode|output|observation|(?:tool|function)[-_](?:response|results?|output))\b)"),
    ),
    results=(
        Frame("refusal", _REFUSAL),  # Whatever follows may be the user's reason.
        Frame("words", "", tools=_ASKING),
        Frame("instructions", "", tools="load_skill|activate_skill|read_instructions|skill"),
        Frame("refusal", rf"(?i:[^\n.:]*?(?:\b{_REFUSED}|(?:\bnot|n't) (?:\w+ )?(?:approve|accept)))", tools=_PLANNING),
        Frame("plan", r"(?i:[^\n.:]*?\b(?:approved|accepted|exited)\b|ok\W*\Z)", tools=_PLANNING),
        Frame("words", r"(?i:[^\n]*\b(?:user|feedback)\b)", tools=_PLANNING),
    ),
    effects={"delegates": "spawn_subagent delegate run_subagent"},
    errors=(r"Please always provide EXACTLY ONE action", re.escape(HELD_BACK)),
    headers=(r"<returncode>0</returncode>|<output>|Exit code: 0",),
)

# These would be wrong for a person's message, so they count only for what is known to be the client's.
NOTICES = (
    Frame("mode ends", rf"(?i:{_MARKS}(?:you (?:have |are )?)?(?:exit\w*|left|leaving|no longer in) {_MODE})"),
    Frame(
        "mode ends", rf"(?i:{_MARKS}{_MODE} (?:is |[hw]as |been |now )*(?:off|over|ended|exited|disabled|no longer))"
    ),
    Frame("words", r"(?i:(?:the )?user (?:has |just )*(?:sent|typed|wrote|said|added)\b[^\n:]{,80}:)\s*(?P<quote>.*)"),
    Frame("mode", rf"(?i:{_MARKS}(?:you are (?:now )?in |(?:re-)?enter\w+ )?{_MODE}\b)"),
)

LABELLED_OUTPUT = Frame(
    "output",
    r"(?i:\[?(?:observation|tool (?:output|result)|command output|execution result|exit code)\b[^\n:\]]{0,60}[:\]])"
    r"|Output from [^\n]*[^\n:]\n",
)

_ALL = (_CLAUDE_CODE, _CODEX, _OPENCODE, _CLINE, _GEMINI_CLI, _PI, _AIDER, _COMMON)
WRAPPERS = {opening: closing for client in _ALL for opening, closing in client.wrappers.items()}
ATTACHMENTS = {re.compile(first): re.compile(last) for client in _ALL for first, last in client.attachments.items()}
TEXTS = [frame for client in _ALL for frame in client.texts]
RESULTS = [frame for client in _ALL for frame in client.results]
EFFECTS = {tool: effect for client in _ALL for effect, tools in client.effects.items() for tool in tools.split()}
HEADER = re.compile(rf"(?:(?:{'|'.join(each for client in _ALL for each in client.headers)})(?:\n|\Z))*")
ERROR = re.compile("|".join(each for client in _ALL for each in client.errors))
SCRIPTS = [re.compile(each) for client in _ALL for each in client.scripts]
STARTS = re.compile("|".join(each for client in _ALL for each in client.starts), re.DOTALL)
ENDS = re.compile("|".join(each for client in _ALL for each in client.ends))
