"""What a sub-agent hands back, read from its last reply and checked against what it really saw."""

import re
from collections.abc import Collection

import msgspec
from msgspec import Struct

from foveal.agent.loop import Run
from foveal.sources.paging import label

FORMAT = (
    'End with only this JSON: {"finding": "a few sentences", "evidence": ["ids that support it"], '
    '"limitations": "what you could not establish"}'
)
_FINDING_TOKENS, _LIMITATION_TOKENS = 400, 120
_STOPS = {"turns": "It ran out of turns.", "cost": "It reached its spending limit.", "length": "Its reply was cut off."}


class Finding(Struct, frozen=True):
    text: str
    evidence: tuple[str, ...]
    """Ids of things that the sub-agent saw. The parent can open each."""
    limitations: str
    invented: tuple[str, ...]
    """Ids that it cited without having seen them."""
    task: str
    records: tuple[str, ...]
    """What it was handed."""
    run: Run
    """Its whole conversation and its own tally, none of which reaches the parent's context."""

    def __str__(self) -> str:
        evidence, limitations = ", ".join(self.evidence) or "none", self.limitations or "none stated"
        return f"Finding: {self.text or 'none'}\nEvidence: {evidence}\nLimitations: {limitations}"


class _Reply(Struct, frozen=True):
    finding: str
    evidence: list[str | int] | str | None = None
    limitations: list[str] | str | None = None


def read_finding(run: Run, task: str, records: Collection[str], seen: Collection[str]) -> Finding:
    notes = [_STOPS[run.stop]] if run.stop != "done" else []
    try:
        reply = msgspec.json.decode(run.answer[run.answer.find("{") : run.answer.rfind("}") + 1], type=_Reply)
    except msgspec.DecodeError:
        named = (each for each in seen if re.search(rf"(?<![\w-]){re.escape(each)}(?![\w-])", run.answer))
        reply = _Reply(run.answer, list(named))
        notes.append("It did not answer in the agreed form.")
    listed = reply.evidence.split(",") if isinstance(reply.evidence, str) else reply.evidence or []
    cited = dict.fromkeys(filter(None, (str(each).strip() for each in listed)))
    if invented := tuple(each for each in cited if each not in seen):
        notes.append(f"It cited what it never saw: {label(', '.join(invented), 40)}.")
    stated = " ".join(reply.limitations) if isinstance(reply.limitations, list) else reply.limitations or ""
    limitations = " ".join([label(stated, _LIMITATION_TOKENS), *notes]).strip()
    evidence = tuple(each for each in cited if each in seen)
    return Finding(label(reply.finding, _FINDING_TOKENS), evidence, limitations, invented, task, tuple(records), run)
