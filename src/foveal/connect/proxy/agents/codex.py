"""Finding the base URLs that Codex would use, and giving it others.

Its settings come in layers: the system's, the user's, a profile, `-c` flags, and an administrator's. A project's own
file cannot name a provider.
"""

import json
import re
import tomllib
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from foveal.connect.headers import TOKEN
from foveal.connect.proxy.agents import Table, by_system, table_at, table_in, text_of
from foveal.connect.proxy.command import Command, DirectError
from foveal.connect.proxy.detour import ProxyAddress

SYSTEM = by_system("/etc/codex", "/etc/codex", r"C:\ProgramData\OpenAI\Codex")
_OVERRIDE = ("-c", "--config")
_ROUTING = ("model_provider", "model_providers", "openai_base_url")
_LOCAL_PORTS = {"lmstudio": 1234, "ollama": 11434}


def codex(proxy: ProxyAddress, command: Command) -> Command:
    """Every provider is pointed at the proxy, since a conversation that is resumed may bring its own."""
    for name in ("managed_config.toml", "requirements.toml"):
        if fixed := next((key for key in _ROUTING if key in table_in(SYSTEM / name, tomllib.loads)), None):
            raise DirectError(f"its managed settings set {fixed}, which nothing may override")
    settings = _settings(command)
    chosen = str(settings.get("model_provider", "openai"))
    if command.given("--oss"):
        chosen = str([settings.get("oss_provider"), *command.values("--local-provider")][-1])
    if chosen in _LOCAL_PORTS:
        port = command.environment.get("CODEX_OSS_PORT") or _LOCAL_PORTS[chosen]
        base = command.environment.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        return command.with_variables(CODEX_OSS_BASE_URL=proxy.to(base))
    overrides = [_override(proxy, settings, chosen)]
    for other in sorted({"openai", *table_at(settings, "model_providers")} - {chosen}):
        with suppress(DirectError):
            overrides.append(_override(proxy, settings, other))
    return command.with_flags(*(word for each in overrides for word in ("-c", each)), after=_OVERRIDE)


def _override(proxy: ProxyAddress, settings: Table, name: str) -> str:
    provider = table_at(settings, "model_providers", name)
    if name == "openai":
        key, base = "openai_base_url", settings.get("openai_base_url")
    elif name.startswith("amazon-bedrock") or "aws" in provider:
        raise DirectError("its requests are for Amazon Bedrock, where they may be signed")
    elif not provider or not re.fullmatch(r"[^.=]+", name):
        raise DirectError("its provider is not in its settings, or has a name that `-c` cannot spell")
    elif TOKEN in str(provider).lower():
        raise DirectError("its calls already go through a Foveal service")
    else:
        key, base = f"model_providers.{name}.base_url", provider.get("base_url")
    # With no base URL, the proxy chooses between the API and ChatGPT as Codex would.
    url = proxy.to(str(base)) if base else f"{proxy.url}/v1"
    return f"{key}={json.dumps(url, ensure_ascii=False)}"


def _settings(command: Command) -> Table:
    home = Path(command.environment.get("CODEX_HOME") or Path.home() / ".codex")
    own = ["config.toml", *(f"{name}.config.toml" for name in command.values("-p", "--profile")[-1:])]
    files = [SYSTEM / "config.toml", *(home / name for name in own if not command.given("--ignore-user-config"))]
    try:
        layers = [tomllib.loads(text_of(path)) for path in files if path.is_file()]
    except (OSError, ValueError) as error:  # Codex takes a newer TOML than Python may.
        raise DirectError(f"Foveal cannot read its settings: {error}") from None
    return table_at(reduce(_merged, [*layers, *map(_assigned, command.values(*_OVERRIDE))], {}))


def _assigned(flag: str) -> Any:
    key, _, text = (part.strip() for part in flag.partition("="))
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip("\"'")
    return reduce(lambda inner, step: {step: inner}, reversed(key.split(".")), value)


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
