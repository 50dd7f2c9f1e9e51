"""What is particular to each agent client, one table for each.

A request does not say which client sent it, and their wordings do not clash, so the tables are read as one.
"""

import re
from collections.abc import Iterable

from foveal.signals.clients import aider, claude_code, cline, codex, common, gemini, opencode, pi

_ALL = [each.CLIENT for each in (claude_code, codex, opencode, cline, gemini, pi, aider, common)]


def _any(patterns: Iterable[str]) -> str:
    return "|".join(f"(?:{pattern})" for pattern in patterns)


WRAPPERS = {opening: closing for client in _ALL for opening, closing in client.wrappers.items()}
ATTACHMENTS = {re.compile(first): re.compile(last) for client in _ALL for first, last in client.attachments.items()}
TEXTS = [frame for client in _ALL for frame in client.texts]
RESULTS = [frame for client in _ALL for frame in client.results]
EFFECTS = {tool: effect for client in _ALL for tool, effect in client.effects.items()}
HEADER = re.compile(rf"(?:(?:{_any(each for client in _ALL for each in client.headers)})(?:\n|\Z))*")
ERROR = re.compile(_any(each for client in _ALL for each in client.errors))
SCRIPTS = [re.compile(each) for client in _ALL for each in client.scripts]
STARTS = re.compile(_any(each for client in _ALL for each in client.starts), re.DOTALL)
ENDS = re.compile(_any(each for client in _ALL for each in client.ends))
