"""Conventions that many agents share, for those that have no table of their own."""

import re

from foveal.signals.clients.table import Client, Frame

HELD_BACK = "Foveal held this call back"
ASKING = r"(?i)question|clarify|(.*[_.])?(ask_?(user|human|follow_?up|clarif)\w*|(request|get)_?(user|human)_?input)"
"""Tools that put a question to the user. One named `ask_question` may put it to a search engine."""
_PLANNING = r"(?i)(?:.*[_.])?(?:exit_?plan_?mode|plan_exit)"
_MODE = r"[\s#*\[]*"
_REFUSED = r"(?:denied|declined|rejected|refused|cancell?ed|dismissed|blocked|stopped|interrupted|skipped|not approved)"
_CALL = r"[^\n.:]{,60}?\b(?:tool|call|command|edit|change|write|permission|action|operation|execution|plan|question)"
_REFUSAL = (
    r"(?i:\W{,3}(?:error\W+)?(?:(?:the )?user (?:has |explicitly )*"
    rf"(?:{_REFUSED}|(?:did|does) ?n[o']t (?:want|approve|allow)|chose not)(?:{_CALL}|(?: it| this)?[.:,])"
    rf"|(?:{_CALL}[^\n.:]{{,40}}? )?{_REFUSED} by (?:the )?user\b(?! approval)))"
)
"""The shape of a sentence in which the user stops a call. Clients reword theirs from one release to the next."""

CLIENT = Client(
    wrappers={"<system_reminder>": "</system_reminder>"},
    texts=(
        Frame("output", r"(?i:<(?:returncode|output|observation|(?:tool|function)[-_](?:response|results?|output))\b)"),
    ),
    results=(
        Frame("refusal", _REFUSAL),  # Whatever follows may be the user's reason.
        Frame("words", "", tools=ASKING),
        Frame("instructions", "", tools="load_skill|activate_skill|read_instructions|skill"),
        Frame("refusal", rf"(?i:[^\n.:]*?(?:\b{_REFUSED}|(?:\bnot|n't) (?:\w+ )?(?:approve|accept)))", tools=_PLANNING),
        Frame("plan", r"(?i:[^\n.:]*?\b(?:approved|accepted|exited)\b|ok\W*\Z)", tools=_PLANNING),
        Frame("words", r"(?i:[^\n]*\b(?:user|feedback)\b)", tools=_PLANNING),
    ),
    effects=dict.fromkeys(("spawn_subagent", "delegate", "run_subagent"), "delegates"),
    errors=(r"Please always provide EXACTLY ONE action", re.escape(HELD_BACK)),
    headers=(r"<returncode>0</returncode>|<output>|Exit code: 0",),
)

# These would be wrong for a person's message, so they count only for what is known to be the client's.
NOTICES = (
    Frame(
        "mode ends", rf"(?i:{_MODE}(?:you (?:have |are )?)?(?:exit\w*|left|leaving|no longer in) (?P<name>[\w-]+) mode)"
    ),
    Frame(
        "mode ends",
        rf"(?i:{_MODE}(?P<name>[\w-]+) mode (?:is |has |was |been |now )*(?:off|over|ended|exited|disabled|no longer))",
    ),
    Frame("words", r"(?i:(?:the )?user (?:has |just )*(?:sent|typed|wrote|said|added)\b[^\n:]{,80}:)\s*(?P<quote>.*)"),
    Frame("mode", rf"(?i:{_MODE}(?:you are (?:now )?in |(?:re-)?enter\w+ )?(?P<name>[\w-]+) mode\b)"),
)

LABELLED_OUTPUT = Frame(
    "output",
    r"(?i:\[?(?:observation|tool (?:output|result)|command output|execution result|exit code)\b[^\n:\]]{0,60}[:\]])"
    r"|Output from [^\n]+\n",
)
