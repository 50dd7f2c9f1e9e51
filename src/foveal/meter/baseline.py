"""What a client would be billed without Foveal, from the sizes and times of its prompts alone.

Left alone, a client sends its whole history. The cache serves what the last prompt shared with it, as far as the client
asked for caching. Past a threshold the client pays for a summary, and goes on from that and its newest messages.

Live calls and recorded ones both come here. docs/money.md says where each number is from.
"""

from msgspec import Struct
from msgspec.structs import replace

from foveal.meter.models import CachePrices, claude_version, model_named
from foveal.wire.model import Usage

SUMMARY_TOKENS, CLIENT_SUMMARY_TOKENS = 2_000, 3_000
"""The sizes assumed for a summary that was never written: Foveal's, and a client's own. Real ones are about so long."""
_RESTORED = {"Claude Code": 3_000}
"""What a client adds again after compacting, at the least. Claude Code describes its environment anew."""


class SizedPrompt(Struct, frozen=True):
    """One call, in the model's tokens."""

    tokens: int
    shared: int = 0
    """How many, from the start, repeat the conversation's last prompt."""
    idle: float = 0.0
    """Seconds since that one."""
    head: int = 0
    """The system prompt and the tools, which outlive a compaction."""
    unmarked: int = 0
    """How many, at the end, the client does not ask to have cached: all, if it needs markers and sets none."""
    warm: int = 0
    """How many, from the start, the cache is known to have held, whatever the clock says."""
    output: int = 0

    @property
    def marked(self) -> int:
        return max(0, self.tokens - self.unmarked)


def usage_of(prompt: SizedPrompt, cache: CachePrices) -> Usage:
    """What a provider would bill for the prompt as it stands."""
    if (marked := prompt.marked) < cache.minimum:
        return Usage(prompt.tokens, prompt.output)
    held = max(prompt.warm, prompt.shared if prompt.idle < cache.lifetime else 0)
    read = min(held, marked) if held >= cache.minimum else 0
    return Usage(prompt.tokens, prompt.output, read, marked - read, (marked - read) * cache.is_long)


def compacts_at(client: str, model: str) -> int | None:
    """The largest prompt that a client sends at its default settings. One that is not known gets the model's window."""
    window, claude = model_named(model).window, claude_version(model) or (0, 0)
    if client == "Claude Code" and claude >= (4, 6):  # With older models, it waits until the provider refuses.
        return 367_000 if claude >= (4, 7) else 167_000
    if client == "Codex":
        return min(window or 272_000, 272_000) * 9 // 10
    if client == "Gemini CLI":
        return (window or 2**20) // 2
    return window


class Unaided:
    """A client on its own, through one conversation. Its prompts are given as if it had never compacted."""

    def __init__(self, client: str = "") -> None:
        self._kept = CLIENT_SUMMARY_TOKENS + _RESTORED.get(client, 0)
        self._dropped: int | None = None

    def call(self, prompt: SizedPrompt, cache: CachePrices, threshold: int | None = None) -> list[Usage]:
        """The call's usage, after that of the compaction which it would have set off.

        Give no threshold where a prompt of this size really went out, since the client then did not compact.
        """
        stays = prompt.head + self._kept
        if threshold is None or threshold <= stays:
            self._dropped = 0
            return [usage_of(prompt, cache)]
        if self._dropped is None or prompt.tokens < self._dropped + prompt.head:
            # First seen in mid-work, as after a restart, or taken back to there. It has compacted at every threshold.
            grown = max(0, prompt.shared - stays)
            self._dropped = grown - grown % (threshold - stays)
        prompt = _without(prompt, self._dropped)
        if prompt.tokens <= threshold:
            return [usage_of(prompt, cache)]
        newest = min(prompt.tokens - prompt.shared, (threshold - stays) // 2)
        old, dropped = min(prompt.tokens - newest, threshold), prompt.tokens - newest - stays
        self._dropped += dropped
        summary = replace(prompt, tokens=old, unmarked=max(0, old - prompt.marked), output=CLIENT_SUMMARY_TOKENS)
        after = replace(_without(prompt, dropped), shared=prompt.head, idle=0, warm=0)
        return [usage_of(summary, cache), usage_of(after, cache)]


def _without(prompt: SizedPrompt, dropped: int) -> SizedPrompt:
    """The prompt with that much less of its oldest history."""

    def shrunk(start: int) -> int:
        return max(start - dropped, min(start, prompt.head))

    tokens, shared, warm, marked = map(shrunk, (prompt.tokens, prompt.shared, prompt.warm, prompt.marked))
    return replace(prompt, tokens=tokens, shared=shared, warm=warm, unmarked=tokens - marked)
