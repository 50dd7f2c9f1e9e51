"""Where each agent keeps its logs."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

AIDER_HISTORY = ".aider.chat.history.md"
_EXTENSIONS = {"Cline": "saoudrizwan.claude-dev", "Roo Code": "rooveterinaryinc.roo-cline"}


class LogPlace(Struct, frozen=True):
    """Somewhere to look, which need not exist. `str(place)` shows it to a user."""

    agent: str
    path: Path
    pattern: str = ""
    """Narrows a folder to its logs, where the agent keeps other things there too, such as credentials."""

    def __str__(self) -> str:
        return str(self.path / self.pattern)

    def found(self) -> list[Path]:
        """The files and folders that are there now. A folder may still be empty."""
        candidates = sorted(self.path.glob(self.pattern)) if self.pattern else [self.path]
        return list(filter(os.path.exists, candidates))


def usual_places(
    environment: Mapping[str, str] = os.environ, platform: str = sys.platform, folder: Path | None = None
) -> list[LogPlace]:
    """Every place to look, by each agent's own rules. `folder` is where the user works: by default, the current one.

    An agent's own variable replaces its default place. The home folder also comes from `environment`.
    """
    home = Path(environment.get("USERPROFILE" if platform == "win32" else "HOME") or Path.home())
    return list(dict.fromkeys(_places(environment, home, platform, folder or Path.cwd())))


def _places(environment: Mapping[str, str], home: Path, platform: str, folder: Path) -> Iterator[LogPlace]:
    def path(name: str, default: Path | str) -> Path:
        """The variable as a path, or else the default, which is taken from the home folder if it is relative."""
        if not (value := environment.get(name)):
            return home / default
        first, *rest = Path(value).parts or (".",)
        return home.joinpath(*rest) if first == "~" else Path(value)

    config = path("XDG_CONFIG_HOME", ".config")
    yield LogPlace("Claude Code", path("CLAUDE_CONFIG_DIR", ".claude") / "projects")
    yield LogPlace("Claude Code", path("CLAUDE_CONFIG_DIR", config / "claude") / "projects")
    yield LogPlace("Codex", path("CODEX_HOME", ".codex") / "sessions")
    yield LogPlace("Codex", path("CODEX_HOME", ".codex") / "archived_sessions")
    yield LogPlace("Gemini CLI", path("GEMINI_CLI_HOME", ".") / ".gemini" / "tmp", "*/chats")
    yield LogPlace("Qwen Code", path("QWEN_RUNTIME_DIR", path("QWEN_HOME", ".qwen")) / "projects", "*/chats")
    opencode = path("XDG_DATA_HOME", ".local/share") / "opencode"  # On macOS and Windows too.
    database = environment.get("OPENCODE_DB")
    yield LogPlace("OpenCode", opencode / database) if database else LogPlace("OpenCode", opencode, "opencode*.db")
    yield LogPlace("pi", path("PI_CODING_AGENT_SESSION_DIR", path("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions"))
    yield LogPlace("Copilot CLI", path("COPILOT_HOME", ".copilot") / "session-state", "*/events*.jsonl")
    cline = path("CLINE_DATA_DIR", path("CLINE_DIR", ".cline") / "data")
    yield LogPlace("Cline", cline / "sessions")
    yield LogPlace("Cline", cline / "tasks")
    editors = {"win32": path("APPDATA", "AppData/Roaming"), "darwin": home / "Library/Application Support"}
    for agent, extension in _EXTENSIONS.items():
        tasks = f"User/globalStorage/{extension}/tasks"
        yield LogPlace(agent, editors.get(platform, config), f"*/{tasks}")  # VS Code, or any editor made from it.
        yield LogPlace(agent, home, f".*-server/data/{tasks}")  # The same, used from another machine.
    repository = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), folder)
    yield LogPlace("aider", path("AIDER_CHAT_HISTORY_FILE", repository.absolute() / AIDER_HISTORY))
