"""How Foveal quotes: inside a labelled fence that the text cannot close, with every gap marked in place."""

import re
from collections.abc import Iterable

from foveal.signals.passages import Span
from foveal.signals.segments import Segment

LABELS = {
    "user": "user",
    "system": "earlier instructions",
    "reply": "assistant",
    "call": "tool call",
    "result": "tool output",
    "notice": "client notice",
    "media": "attachment",
}
_TUNING = frozenset(("max_output_tokens", "timeout", "timeout_ms", "yield_time_ms", "output_mode", "head_limit", "-n"))
CAPTION = 160  # Characters.
FENCE = re.compile(r"(?<![ \t])[ \t]*(```|~~~)[\w+-]*[ \t]*$", re.MULTILINE)
_TICKS = re.compile("`+")


def fenced(text: str, label: str) -> str:
    """A Markdown fence, longer than any run of backticks inside it. The text itself is left as it is."""
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{label}\n{text}\n{fence}"


def inline(text: str, most: int) -> str:
    """A code span on one line, of at most `most` characters from both ends of the text."""
    line = " ".join(text.splitlines()).strip()
    if len(line) > most:
        line = f"{line[: most * 2 // 3]} […] {line[-(most // 3) :]}"
    ticks = "`" * (_longest_ticks(line) + 1)
    return f"`{line}`" if len(ticks) == 1 else f"{ticks} {line} {ticks}"


def label_of(segment: Segment, *, relays: str) -> str:
    """For what a client framed as its own or the user's. Inside a result, the frame may be the tool's imitation."""
    if segment.kind == "result":
        return LABELS["result"] if segment.is_from_outside else f"relayed from {relays}"
    return LABELS["user" if relays == "the user" else "notice"]


def handle_of(segment: Segment, shown: bool) -> str:
    return f" {segment.handle}" if shown else ""


def tool_name(segment: Segment) -> str:
    return re.sub(r"[^\w.:/-]", "_", segment.tool[:80]) or "tool"


def caption(segment: Segment, most: int = 240) -> str:
    """A call, or the call behind a result, in one line."""
    call = segment.cause or segment
    if call.kind != "call":
        return LABELS[segment.kind].capitalize()
    if call.action.command:
        subject = call.action.script
    elif call.action.files and call.action.effect == "changes":
        subject = " ".join(call.action.files)
    elif call.action.effect == "delegates":
        subject = next((value for name, value in call.arguments if name in ("description", "message", "task")), "")
    else:
        given = (each for each in call.arguments if each[0] not in _TUNING and each[1])
        subject = " ".join(value if "/" in value or not name else f"{name}={value}" for name, value in given)
    return f"{tool_name(call)} {inline(subject, most)}" if subject else tool_name(call)


def merged(spans: Iterable[Span]) -> list[Span]:
    runs: list[Span] = []
    for start, end in sorted(spans):
        if runs and start <= runs[-1][1] + 1:
            runs[-1] = runs[-1][0], max(end, runs[-1][1])
        else:
            runs.append((start, end))
    return runs


def joined(text: str, within: Span, spans: Iterable[Span], mark: str) -> str:
    """The spans of a text, with `mark` wherever something is left out."""
    pieces: list[str] = []
    at, end = within
    for first, last in (*merged(spans), (end, end)):
        is_gap = first - at > CAPTION or FENCE.sub("", text[at:first]).strip()
        pieces += (mark if is_gap else FENCE.sub("", text[at:first]), text[first:last])
        at = last
    return "".join(pieces).replace("\n\n…\n", "\n…\n").strip("\n")


def _longest_ticks(text: str) -> int:
    return max(map(len, _TICKS.findall(text)), default=0) if "`" in text else 0
