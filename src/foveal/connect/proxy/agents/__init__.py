"""How each agent is pointed at the proxy, with none of its user's files changed.

A known agent gets only what it needs itself, so that the programs it runs keep their own providers. Where its calls
would go around the proxy, or might be sent to the wrong provider, `DirectError` says why before it starts.
"""

from importlib import import_module

from foveal.connect.proxy.command import AGENTS, Command
from foveal.connect.proxy.detour import Entrance

_IN_JAVASCRIPT = ("gemini", "opencode", "pi")


def pointed_at(proxy: Entrance, command: Command) -> Command:
    if command.name in AGENTS:  # Each has a function of its name. Only the one in use is imported.
        module = "javascript" if command.name in _IN_JAVASCRIPT else command.name
        pointed: Command = getattr(import_module(f"{__name__}.{module}"), command.name)(proxy, command)
        return pointed
    # Without a key for Gemini, Google's variable could only disturb a program that signs in some other way.
    if command.environment.keys() & {"GEMINI_API_KEY", "GOOGLE_API_KEY"}:
        command = command.with_variables(GOOGLE_GEMINI_BASE_URL=proxy.url)
    return command.with_variables(
        ANTHROPIC_BASE_URL=proxy.url, OPENAI_BASE_URL=f"{proxy.url}/v1", OPENAI_API_BASE=f"{proxy.url}/v1"
    )
