"""What a tool call does, and to which files. A call may have changed the world unless it is known only to read."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

import msgspec
from msgspec import Struct

from foveal.signals import clients, shell
from foveal.signals.clients import Effect

__all__ = ["INCIDENTAL_FIELDS", "NO_ACTION", "Action", "Arguments", "Effect", "read_action", "words_of"]

Arguments: TypeAlias = Sequence[tuple[str, str]]

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_READING = frozenset(("read", "view", "cat", "grep", "glob", "find", "search", "recall", "ls"))
_ASKING = frozenset(("get", "list", "fetch", "query", "lookup", "show", "describe", "calculate", "think", "ask"))
_CHANGING = frozenset(
    """add append apply approve assign book cancel change charge clear close commit create delete deploy disable edit
    enable insert join mark merge modify move patch pay post publish push put refund remove rename replace restart
    rollback save scale schedule send set submit transfer update upload write""".split()  # noqa: SIM905
)
_AND_MORE = frozenset(("and", "or", "then", "replace"))
_SQL_WRITE = re.compile(
    r"(?i)\s*(insert into|update \S+ set|delete from|(drop|alter|create|truncate) table|mutation)\b"
)
_SUBCOMMANDS = frozenset(("view", "create", "str_replace", "insert", "undo_edit", "delete", "rename"))
_COMMAND_FIELDS = ("command", "cmd", "script", "code", "commands")
_PATH_FIELDS = ("file_path", "filePath", "path", "target_file", "absolute_path", "notebook_path", "filename", "file")
_EDITING = frozenset(("write", "create", "save", "edit", "editor", "replace", "patch", "insert"))
_CONTENT_FIELDS = frozenset(("content", "contents", "file_text", "text", "code"))
INCIDENTAL_FIELDS = frozenset(
    """description explanation justification max_output_tokens prefix_rule sandbox_permissions timeout timeout_ms
    yield_time_ms""".split()  # noqa: SIM905
)
"""Arguments that do not make a command another command."""
_FILE_HEADER = re.compile(r"^(?:\*\*\* \w+ File:|\+\+\+) .*", re.MULTILINE)
_CAT = re.compile(r"(?:^|&& |; )cat((?: [\w./][\w./-]*)+)(?= *(?:$|[;&|]))", re.MULTILINE)
_PATH_WORD = re.compile(r"[\w./@-]*\w", re.ASCII)
_FILE = re.compile(
    r".*/.*[\w-]\.[a-z][a-z\d]{0,4}"
    r"|[\w.-]+\.(py|go|rs|[jt]sx?|java|kt|rb|php|[ch]|[ch]pp|cs|swift|sh|sql|md|rst|txt|json|ya?ml|toml|ini|cfg|html|css|csv)"
)
_SHORTEST_PLAN, _LONGEST_SCRIPT = 60, 20_000  # Characters.


class Action(Struct, frozen=True):
    effect: Effect
    files: tuple[str, ...] = ()
    command: str = ""
    overwrites: tuple[str, ...] = ()
    """The files whose whole text it replaces."""

    @property
    def script(self) -> str:
        """The command, without the text that it writes to files."""
        writes = self.overwrites or "*** Begin Patch" in self.command
        return shell.outside_heredocs(self.command).strip() if writes else self.command


NO_ACTION = Action("runs")


def read_action(tool: str, arguments: Arguments) -> Action:
    words, named = words_of(tool), dict(arguments)
    command = _command(arguments)
    if command in _SUBCOMMANDS and "path" in named:  # An editor tool's, not a shell's.
        words, command = command.split("_"), ""
    if not (_SQL_WRITE.match(command) or (edits_files(tool) and named.keys() & _PATH_FIELDS)) and command:
        script = command[:_LONGEST_SCRIPT]
        files = _files_in(shell.outside_heredocs(script)[:1_000], *_FILE_HEADER.findall(command))
        files += tuple(name for found in _CAT.finditer(script) for name in found[1].split() if name not in files)
        effect: Effect = shell.effect_of(script)
        return Action(effect, files, command, tuple(shell.overwritten(script)) if effect == "changes" else ())
    effect = clients.EFFECTS.get(tool) or _effect(words, named)
    paths = [
        value for name, value in arguments if name.removesuffix("s") in _PATH_FIELDS and "\n" not in value and value
    ]
    headers = [line for _, value in arguments if "\n" in value for line in _FILE_HEADER.findall(value)]
    # A search takes a folder as its path. A tool that reads or writes one file takes whatever that is called.
    takes_a_file = edits_files(tool) or not {"file", "files", "read"}.isdisjoint(words)
    paths = [path for path in paths if takes_a_file or (effect != "changes" and _is_file(path))]
    files = tuple(sorted({*paths, *_files_in(*headers)}))
    is_whole = (
        effect == "changes" and named.keys() & _CONTENT_FIELDS and not {"write", "create", "save"}.isdisjoint(words)
    )
    added = _files_in(*(header for header in headers if header.startswith("*** Add")))
    return Action(effect, files, "", files if is_whole and named.get("mode") != "append" else added)


def edits_files(tool: str) -> bool:
    words = words_of(tool)
    return not _EDITING.isdisjoint(words) and {"todo", "todos", "task", "stdin"}.isdisjoint(words)


def words_of(tool: str) -> list[str]:
    """The words of a tool's name, without the prefix of its MCP server."""
    return [word.lower() for word in _WORD.findall(tool.rpartition("__")[2])]


def _command(arguments: Arguments) -> str:
    if len(arguments) != 1 or arguments[0][0]:
        return " ".join(value for name, value in arguments if name in _COMMAND_FIELDS)
    commands = []
    for literal in (each for pattern in clients.SCRIPTS for each in pattern.findall(arguments[0][1])):
        with suppress(ValueError):
            commands.append(msgspec.json.decode(literal, type=str))
    return "\n".join(commands)


def _files_in(*texts: str) -> tuple[str, ...]:
    return tuple(sorted(set(filter(_is_file, _PATH_WORD.findall(" ".join(texts))))))


def _is_file(name: str) -> bool:
    return "." in name and len(name) < 500 and bool(_FILE.fullmatch(name))


def _effect(words: list[str], named: dict[str, str]) -> Effect:
    if _is_planning(words, named):
        return "plans"
    if words[:1] == ["open"] and any(_is_file(named.get(name, "")) for name in _PATH_FIELDS):
        return "reads"
    # The verb comes first, as in `get_refund`, or after a service's name, as in `slack_list_channels`.
    verb = next((word for word in words[:2] if word in _READING or word in _ASKING), "")
    does_more = not (_AND_MORE if words[:1] == [verb] else _AND_MORE | _CHANGING).isdisjoint(words)
    if not verb or does_more or any(map(_SQL_WRITE.match, named.values())):
        return "changes"
    return "reads" if verb in _READING and "web" not in words else "asks"


def _is_planning(words: list[str], named: dict[str, str]) -> bool:
    """Whether the agent writes down its own plan. A customer's plan, such as a subscription, has no steps."""
    has_steps = bool(named.keys() & {"step", "steps"}) or len(named.get("plan", "")) >= _SHORTEST_PLAN
    is_a_list = "todos" in words or ("todo" in words and not {"write", "list"}.isdisjoint(words))
    only_looks = words[:1] == ["list"] or not {"get", "read"}.isdisjoint(words)
    return not only_looks and (is_a_list or ("plan" in words and has_steps))
