"""A result with nothing from the conversation in it: no text, paths, times, or names of files, agents or own tools."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from foveal.measure.clients import CLIENTS
from foveal.measure.report.pieces import NO_TOOL
from foveal.measure.report.values import Group, Report

_Value = TypeVar("_Value", bound=Struct)

_GAP = "The log lacks something, such as damaged lines or some of its usage."

# The only names that stay are made of these public words, so they say nothing of whose conversation it was.
_PUBLIC_TOOLS = frozenset(
    """Agent Bash Edit Glob Grep Read Skill Task TodoWrite ToolSearch WebFetch WebSearch Write
    apply_patch bash exec exec_command shell update_plan web_search write_stdin""".split()  # noqa: SIM905
)
_PUBLIC_MODEL = re.compile(
    r"(claude|gpt|gemini|o\d)(-(opus|sonnet|haiku|mini|nano|codex|pro|flash|4o|\d(\.\d)?|20\d{6}))*"
)


def anonymous(report: _Value) -> _Value:
    tool = _aliases("tool", lambda name: name in _PUBLIC_TOOLS or name == NO_TOOL)
    model, project = _aliases("model", _PUBLIC_MODEL.fullmatch), _aliases("project")
    client = _aliases("client", CLIENTS.__contains__)
    rows = {"model": model, "project": project, "agent": client}  # A row of dates keeps its date, as was asked.
    replacements: dict[str, Callable[[Any], Any]] = {
        "name": _aliases("log"),
        "agent": _aliases("agent"),
        "model": model,
        "tool": tool,
        "results_by_tool": lambda tokens: {tool(name): count for name, count in tokens.items()},
        "quote": lambda _: "",
        "reason": lambda reason: reason and "the policy chose to",
        "snapshot": lambda _: {},
        "text": lambda _: "",
        "time": lambda _: None,
        "path": lambda _: "",
        "project": project,
        "client": client,
        "groups": lambda groups: [Group(g.by, rows.get(g.by, str)(g.name), scrub(g.bill)) for g in groups],
        "missing": lambda quotes: ("",) * len(quotes),
        "fault": lambda fault: fault and "an error",
        "problems": lambda problems: ("a file",) * len(problems),
        "gaps": lambda gaps: type(gaps)(_GAP for _ in gaps[:1]),
    }

    def scrub(value: Any) -> Any:
        if isinstance(value, Report):
            value = replace(value, notes=list(dict.fromkeys(_GAP if n in value.gaps else n for n in value.notes)))
        if isinstance(value, Struct):
            return type(value)(*(replacements.get(field, scrub)(each) for field, each in asdict(value).items()))
        if isinstance(value, dict):
            return {key: scrub(each) for key, each in value.items()}
        return type(value)(map(scrub, value)) if isinstance(value, list | tuple) else value

    scrubbed: _Value = scrub(report)
    return scrubbed


def _aliases(noun: str, is_public: Callable[[str], object] = lambda _: False) -> Callable[[str], str]:
    given: dict[str, str] = {}
    return lambda name: name if not name or is_public(name) else given.setdefault(name, f"{noun} {len(given) + 1}")
