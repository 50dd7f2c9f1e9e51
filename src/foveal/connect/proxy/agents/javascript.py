"""The agents that can load `reroute.mjs`, which sees each call's address as it is made, wherever that was set."""

import json
import re
import sys
from pathlib import Path

from foveal.connect.proxy.agents import Table, by_system, table_at, table_in
from foveal.connect.proxy.command import Command, DirectError
from foveal.connect.proxy.detour import MAKERS, ProxyAddress
from foveal.errors import InputError

_MODULE = "foveal.mjs"
_GEMINI_SYSTEM = by_system("/etc/gemini-cli", "/Library/Application Support/GeminiCli", r"C:\ProgramData\gemini-cli")
_GOOGLE_LOGINS = ("oauth-personal", "compute-default-credentials", "cloud-shell")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def gemini(proxy: ProxyAddress, command: Command) -> Command:
    """Setting GOOGLE_GEMINI_BASE_URL would change how it signs in, and hide the same variable in a `.env` file."""
    login = _gemini_setting(command, "security", "auth", "selectedType")
    if login in _GOOGLE_LOGINS or (not login and command.is_on("GOOGLE_GENAI_USE_GCA")):
        raise DirectError("with a Google login, it calls Code Assist in a format that Foveal does not know")
    if _is_in_a_container(command):
        raise DirectError("its sandbox cannot reach the proxy")
    options = command.environment.get("NODE_OPTIONS", "")
    return command.with_variables(NODE_OPTIONS=f"--import={_reroute(proxy).as_uri()} {options}".strip())


def opencode(proxy: ProxyAddress, command: Command) -> Command:
    """It adds the plugins in this variable to those in its files."""
    if command.given("--pure") or command.is_on("OPENCODE_PURE"):
        raise DirectError("in pure mode it loads no plugin, and so not Foveal's")
    try:
        settings = json.loads(command.environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
        theirs = [each for each in settings.get("plugin", []) if not str(each).endswith(f"/{_MODULE}")]
        settings["plugin"] = [_reroute(proxy).as_uri(), *theirs]
    except (ValueError, TypeError, AttributeError):
        raise InputError("OPENCODE_CONFIG_CONTENT must be a JSON object with no comments, to take a plugin.") from None
    return command.with_variables(OPENCODE_CONFIG_CONTENT=json.dumps(settings))


def pi(proxy: ProxyAddress, command: Command) -> Command:
    folders = [command.environment.get("PI_CODING_AGENT_DIR"), *command.values("--agent-dir")]
    settings = table_in(Path(folders[-1] or "~/.pi/agent").expanduser() / "settings.json")
    settings |= table_in(Path(".pi/settings.json"))
    chosen = command.values("--provider", "--model") or [str(settings.get("defaultProvider"))]
    if any(name.startswith("amazon-bedrock") for name in chosen):
        raise DirectError("it calls Amazon Bedrock through a client that Foveal cannot reroute")
    return command.with_flags("--extension", str(_reroute(proxy)))


def _reroute(proxy: ProxyAddress) -> Path:
    proxies = [proxy.url, *proxy.others]
    settings = json.dumps({"entrance": proxy.to_anywhere, "makers": MAKERS, "proxies": proxies})
    source = Path(__file__).with_name("reroute.mjs").read_text(encoding="utf-8")
    return proxy.write_file(_MODULE, f"const settings = {settings};\n{source}")


def _is_in_a_container(command: Command) -> bool:
    sandbox = _gemini_setting(command, "tools", "sandbox")
    if isinstance(sandbox, dict):
        sandbox = sandbox.get("enabled") and sandbox.get("command", True)
    if command.given("-s", "--sandbox", "--no-sandbox"):
        sandbox = not ({"--no-sandbox", "--sandbox=false"} & set(command.arguments))
    kind = str(command.environment.get("GEMINI_SANDBOX") or sandbox or False).lower()
    on_this_host = ("sandbox-exec", "true", "1") if sys.platform == "darwin" else ()
    return kind not in ("false", "0", *on_this_host) and not command.is_on("SANDBOX")


def _gemini_setting(command: Command, *keys: str) -> object:
    variable = command.environment.get
    strongest_first = (
        variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or _GEMINI_SYSTEM / "settings.json",
        ".gemini/settings.json",
        Path(variable("GEMINI_CLI_HOME") or Path.home(), ".gemini/settings.json"),
        variable("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or _GEMINI_SYSTEM / "system-defaults.json",
    )
    tables = (table_at(table_in(Path(path), _without_comments), *keys[:-1]) for path in strongest_first)
    return next((table[keys[-1]] for table in tables if keys[-1] in table), None)


def _without_comments(text: str) -> Table:
    return table_at(json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)))
