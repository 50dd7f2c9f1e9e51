"""The shape of a client's table."""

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
        self.match = re.compile(rf"\s*(?:{pattern})", re.DOTALL).match


class Client(Struct, frozen=True, kw_only=True):
    wrappers: dict[str, str] = {}
    """The marks before and after what the client adds to someone else's text."""
    attachments: dict[str, str] = {}
    """Patterns for a block that announces files, and for the last of the blocks that hold them."""
    texts: tuple[Frame, ...] = ()
    """For messages and for wrappers. A wording that a person may well type, such as "Please continue.", has none."""
    results: tuple[Frame, ...] = ()
    effects: dict[str, Effect] = {}
    """For the tools whose names do not tell."""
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
