"""What the user of a ready-made agent can change. Such a user writes neither its tools nor its requests."""

from msgspec import Struct


class ReadyMadeClient(Struct, frozen=True):
    command: str = ""
    hour: str = ""
    """The variable that makes it ask for a cache that lasts an hour."""
    remedies: dict[str, str] = {}
    """By kind of finding, where it has a setting or a command of its own. `kind:tool` is for one tool, or for `mcp`."""


CLIENTS = {
    "Claude Code": ReadyMadeClient(
        "claude",
        "ENABLE_PROMPT_CACHING_1H=1",
        {
            "unused_tools:mcp": "Disable the MCP servers that you do not use, with /mcp.",
            "unused_tools": "Leave out built-in tools that you do not need, with --disallowedTools.",
            "cache_expired": "Use foveal serve --keep-warm, or set ENABLE_PROMPT_CACHING_1H=1.",
            "cache_broken": "Choose the model and MCP servers at the start, and /compact between tasks.",
            "huge_results:Bash": "Lower BASH_MAX_OUTPUT_LENGTH.",
            "huge_results:mcp": "Lower MAX_MCP_OUTPUT_TOKENS.",
            "huge_results:Read": "Say in CLAUDE.md to search large files and read them in parts.",
            "repeated_failures": "Say in CLAUDE.md how to do it right.",
            "compaction_losses": "Tell /compact what to keep, or use foveal serve, which can recall.",
        },
    ),
    "Codex": ReadyMadeClient(
        "codex",
        remedies={
            "huge_results": "Lower tool_output_token_limit in config.toml, or use foveal serve.",
            "repeated_failures": "Say in AGENTS.md how to do it right.",
        },
    ),
    "Gemini CLI": ReadyMadeClient("gemini", remedies={"repeated_failures": "Say in GEMINI.md how to do it right."}),
    "OpenCode": ReadyMadeClient("opencode", remedies={"repeated_failures": "Say in AGENTS.md how to do it right."}),
    "pi": ReadyMadeClient("pi"),
    "aider": ReadyMadeClient("aider"),
    **dict.fromkeys(("Qwen Code", "Copilot CLI", "Cline", "Roo Code"), ReadyMadeClient()),
}
"""By the name that a recording gives."""

_NOT_YOURS = "The client or the provider decides this. Update the client, and report it if it goes on."
_REMEDIES = {
    **dict.fromkeys(("unused_tools:mcp", "long_descriptions:mcp"), "Turn off the MCP servers that you do not use."),
    "unused_tools": "Turn off the tools and extensions that you do not need, if the client lets you.",
    "long_descriptions": "The client or an extension wrote these. Only its maker can shorten them.",
    **dict.fromkeys(("cache_missed", "cache_unused", "idle_tool_search"), _NOT_YOURS),
    "unknown_tools": "Correct the tool's name in your instruction files.",
    "cache_expired": "After a long break, start a new conversation or compact this one.",
    "cache_broken": "Choose the model and tools at the start of a conversation.",
    "cache_reasoning": "It comes with each new message of yours, so say more in fewer.",
    "huge_results": "Ask for parts of files and filtered output, or use foveal serve.",
    "repeated_results": "Tell it not to read unchanged files again, or use foveal serve.",
    "repeated_failures": "Say in your instruction file how to do it right.",
    "compaction_losses": "Compact between tasks, or use foveal serve, which can recall.",
    "recalls": "If that is frequent, raise --budget.",
    "over_budget": "Raise --budget, or turn off MCP servers that you do not use.",
}


def remedy_for(kind: str, name: str, tool: str = "") -> str | None:
    """None for an agent that is not ready-made, whose author can change anything."""
    if (client := CLIENTS.get(name)) is None:
        return None
    if kind == "foveal":
        return f"Run foveal serve{f' -- {client.command}' * bool(client.command)}. Compare budgets with foveal replay."
    keys = (f"{kind}:{'mcp' if tool.startswith('mcp_') else tool}", kind)
    return next(table[key] for key in keys for table in (client.remedies, _REMEDIES) if key in table)
