"""Finding the base URL that Claude Code would use, and giving it another.

The `env` of each of its settings files outranks the environment. Only `--settings` outranks those in turn, and nothing
outranks an administrator's.
"""

import json
import os
import re
from pathlib import Path

from foveal.connect.headers import TOKEN
from foveal.connect.proxy.agents import Table, by_system, repository, table_at, table_in, text_of
from foveal.connect.proxy.command import Command, DirectError
from foveal.connect.proxy.detour import MAKERS, ProxyAddress

MANAGED = by_system("/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode")
_BASE = "ANTHROPIC_BASE_URL"
_OTHER_ROUTES = (
    *(f"CLAUDE_CODE_USE_{name}" for name in ("ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "BEDROCK", "FOUNDRY")),
    *(f"CLAUDE_CODE_USE_{name}" for name in ("GATEWAY", "MANTLE", "VERTEX")),
    *("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_CLIENT_CERT"),
)
_POLICIES = ("allowedProviders", "enforceAnthropicSignIn", "forceLoginGatewayUrl", "inferenceIdpOidc")
_RELATIVE_RULE = re.compile(r"\(/[^/]")  # As in Read(/secrets), which starts at the folder of its settings file.


def claude(proxy: ProxyAddress, command: Command) -> Command:
    managed, flagged = _managed(), _flagged(command)
    if fixed := next((name for name in (_BASE, *_POLICIES) if managed.get(name)), None):
        raise DirectError(f"its managed settings set {fixed}, which nothing may override")
    configured = _configured(command) | table_at(flagged, "env") | table_at(managed, "env")
    _check_route(command, configured)
    if _BASE not in configured:
        base = command.environment.get(_BASE, "")
        is_kept = base and (proxy.other_at(base) or not proxy.has_upstream)
        return command.with_variables(**{_BASE: proxy.to(base) if is_kept else proxy.url})
    if _RELATIVE_RULE.search(json.dumps(flagged.get("permissions"))):
        raise DirectError("its --settings would have to be copied, and have a rule that depends on their folder")
    ours = {_BASE: proxy.to(str(configured[_BASE])) if configured[_BASE] else proxy.url}
    settings = proxy.write_file("settings.json", json.dumps(flagged | {"env": table_at(flagged, "env") | ours}))
    return command.with_flags("--settings", str(settings), after=["--settings"]).with_variables(**ours)


def _check_route(command: Command, configured: Table) -> None:
    effective = command.with_variables(**{name: str(value) for name, value in configured.items()})
    if switch := next(filter(effective.is_on, _OTHER_ROUTES), None):
        raise DirectError(f"{switch} gives it a route that the proxy cannot take")
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        if configured.get(name) and configured[name] != command.environment.get(name):
            raise DirectError(f"only its settings set {name}. Export that, so that Foveal can use it too")
    if TOKEN in effective.environment.get("ANTHROPIC_CUSTOM_HEADERS", "").lower():
        raise DirectError("its calls already go through a Foveal service")
    if not effective.environment.get(_BASE) and str(_profile(effective).get("base_url") or MAKERS[0]) != MAKERS[0]:
        raise DirectError(f"its Anthropic profile has a base_url. Set that as {_BASE}")


def _configured(command: Command) -> Table:
    """The variables in the user's files and the project's."""
    own = command.environment.get("CLAUDE_CONFIG_DIR")
    state = table_in(Path(own or Path.home(), ".claude.json"))
    named = command.values("--setting-sources") or ["user,project,local"]
    sources = [] if command.given("--restricted") else [name.strip() for name in named[-1].split(",")]
    here, root = Path.cwd(), _main_checkout(Path.cwd())

    def variables(source: str, *paths: Path) -> Table:
        tables = [table_at(table_in(path), "env") for path in paths if source in sources]
        return {name: value for table in tables for name, value in table.items()}

    user = variables("user", Path(own or Path.home() / ".claude", "settings.json"))
    project = variables("project", here / ".claude/settings.json")
    project |= variables("local", here / ".claude/settings.local.json", root / ".claude/settings.local.json")
    # It asks before it heeds a project. Until then, a cloned repository must not get the user's key by way of Foveal.
    is_trusted = any(table_at(state, "projects", at.as_posix()).get("hasTrustDialogAccepted") for at in (here, root))
    asks = not (is_trusted or command.given("-p", "--print") or not os.isatty(1))
    if asks and project.get(_BASE) not in (None, user.get(_BASE)):
        raise DirectError(f"this folder's settings set {_BASE}, and you have yet to trust the folder")
    return table_at(state, "env") | user | project


def _main_checkout(here: Path) -> Path:
    """A worktree shares the local settings, and the trust, of the checkout that it was made from."""
    root = repository(here) or here
    link = text_of(root / ".git") if (root / ".git").is_file() else ""
    found = re.match(r"gitdir: (.+)/\.git/worktrees/", link)
    return (root / found[1]).resolve() if found else root


def _flagged(command: Command) -> Table:
    """It reads only the last `--settings`."""
    text = ["{}", *command.values("--settings")][-1]
    try:
        is_file = not text.lstrip().startswith("{")
        if is_file and not Path(text).is_file():  # Reading a pipe would leave it nothing.
            raise ValueError(text)
        return table_at(json.loads(text_of(Path(text)) if is_file else text))
    except (OSError, ValueError):
        raise DirectError("its --settings are neither JSON nor a file of it") from None


def _managed() -> Table:
    """The administrator's settings and variables side by side, with the variables under `env` too."""
    settings: Table = {}
    variables: Table = {}
    for path in (MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/*.json"))):
        settings |= table_in(path)
        variables |= table_at(settings, "env")
    return settings | variables | {"env": variables}


def _profile(command: Command) -> Table:
    variables = command.environment
    usual = Path(variables["APPDATA"], "Anthropic") if "APPDATA" in variables else Path.home() / ".config/anthropic"
    folder = Path(variables.get("ANTHROPIC_CONFIG_DIR") or usual)
    active = table_in(folder / "active_config", lambda text: {"name": text.strip()}).get("name")
    return table_in(folder / "configs" / f"{variables.get('ANTHROPIC_PROFILE') or active or 'default'}.json")
