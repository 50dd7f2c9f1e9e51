"""What a command runs with: the user's `foveal.toml`, then the project's, then the flags."""

import argparse
import difflib
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct
from platformdirs import user_config_path

from foveal.cli import say
from foveal.cli.flags import tokens
from foveal.curate.settings import Pin, Shares, Tuning
from foveal.errors import InputError
from foveal.meter.tariffs import OwnPrice, set_prices
from foveal.sources.files import MEGABYTE, read_text
from foveal.wire.model import Api

FILE = "foveal.toml"
_DOTTED = re.compile(r"got `object` - at `(budgets|effects)|unknown field `\d.*` - at `prices")
Table: TypeAlias = dict[str, Any]
_say_once = cache(say)


class Settings(Struct, frozen=True):
    budget: Annotated[int, Meta(gt=0)] | None = None
    window: Annotated[int, Meta(gt=0)] | None = None
    policy: str = "foveal"
    caps: bool = False
    strict: bool = False
    shares: Shares = Shares()
    tuning: Tuning = Tuning()
    budgets: dict[str, Annotated[int, Meta(gt=0)]] = {}
    keep_tools: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    effects: dict[str, Literal["reads", "changes"]] = {}

    pins: tuple[Annotated[str, Meta(pattern=r"\S")] | Pin, ...] = ()
    summary: bool | None = None
    """Whether the model is asked for summaries. By default it is, where that is known to pay."""
    keep_warm: bool = False
    holdout: Annotated[float, Meta(ge=0, le=1)] = 0
    live: bool | None = None
    """Whether the proxy serves its live page. By default it does, unless it is a service for others."""

    memory: str | bool = False
    """Where the proxy keeps notes, or whether to keep them in the default place."""
    team_notes: str | None = None
    store: str | None = None
    upstream: str | None = None
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None

    model: str | None = None
    url: str | None = None
    api: Api | None = None
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    prices: dict[str, OwnPrice] = {}

    traces: str | bool = True
    """A folder, or whether to write them to the default one."""
    trace_content: bool = False
    trace_days: Annotated[float, Meta(gt=0)] = 30
    otel: str | None = None

    def curation(self) -> Table:
        """As keyword arguments of `Context`."""
        pins = (*self.pins, *(Pin(tool=name) for name in self.keep_tools))
        return {name: getattr(self, name) for name in _CURATION - {"keep_tools"}} | {"pins": pins}


# A cloned repository is not trusted. It may say how to curate. It may not speak to the model as the user, as a pin
# does, or say where anything goes, what calls are paid for, or what code runs.
_CURATION = {"budget", "budgets", "window", "policy", "caps", "strict", "shares", "tuning", "keep_tools", "effects"}
_TABLES: dict[str, type[Struct]] = {"shares": Shares, "tuning": Tuning}


def load(args: argparse.Namespace) -> Settings:
    """A flag wins when its `dest` is the name of a setting and its value is not None, so give it no default."""
    user = user_config_path("foveal") / FILE
    merged = _anchored(_read(user), user.parent) if user.exists() else {}
    _checked(merged, f"{user}: ")
    if (project := _project_file()) and project.resolve() != user.resolve():
        merged = _merge(merged, _trusted_part(_read(project), project, user))
        _checked(merged, f"{project}: ")
    flags = {name: value for name in Settings.__struct_fields__ if (value := getattr(args, name, None)) is not None}
    settings = _checked(_merge(merged, msgspec.to_builtins(flags, enc_hook=str)), "A flag is wrong: ")
    set_prices(settings.prices)
    return settings


def add_agent_flags(parser: argparse.ArgumentParser) -> None:
    """The flags for what a program of one's own would tell `Context`."""
    add = parser.add_argument_group("for an agent that you cannot change; each is repeatable").add_argument
    add("--pin", dest="pins", action="append", metavar="TEXT", help="keep this in view in every conversation")
    add("--keep-tool", dest="keep_tools", action="append", metavar="TOOL", help="do not cut this tool's results")
    add("--effect", dest="effects", action=_AddToTable, metavar="TOOL=reads|changes", help="say what a tool does")
    add("--model-budget", dest="budgets", action=_AddToTable, metavar="MODEL=TOKENS", help="as in '*haiku*=40k'")


class _AddToTable(argparse.Action):
    """For a flag of the form NAME=VALUE."""

    def __call__(self, parser: object, args: argparse.Namespace, text: Any, flag: str | None = None) -> None:
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            entry = {name: tokens(value) if self.dest == "budgets" else value}
        except argparse.ArgumentTypeError:
            name = ""
        if not name:
            raise argparse.ArgumentError(self, f"{text!r} is not of the form {self.metavar}")
        setattr(args, self.dest, (getattr(args, self.dest) or {}) | entry)


def _project_file() -> Path | None:
    """The nearest one, from here up to the repository's root or the home folder."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FILE).exists():
            return folder / FILE
        if (folder / ".git").exists() or folder == Path.home():
            break
    return None


def _read(path: Path) -> Table:
    try:
        table = tomllib.loads(read_text(path, MEGABYTE))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    _refuse_unknown(table, path)
    return table


def _refuse_unknown(table: Table, path: Path) -> None:
    known = [*Settings.__struct_fields__]
    known += [f"{name}.{field}" for name, kind in _TABLES.items() for field in kind.__struct_fields__]
    inner = [f"{name}.{key}" for name in _TABLES if isinstance(table.get(name), dict) for key in table[name]]
    for key in (*table, *inner):
        if key == "tuning.patience":
            raise InputError(f"{path}: remove `{key}`. Summaries have taken the place of the cuts that it timed.")
        if key not in known:
            misplaced = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
            likely = misplaced or difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"Did you mean `{likely[0]}`?" if likely else f"The settings are: {', '.join(known)}."
            raise InputError(f"{path}: there is no setting `{key}`. {hint}")


def _anchored(table: Table, folder: Path) -> Table:
    """A relative path in the user's file must not land in whichever project is open."""
    paths = {name: table[name] for name in ("store", "traces", "memory") if isinstance(table.get(name), str)}
    local = {name: path for name, path in paths.items() if "://" not in path and path != ":memory:"}
    return table | {name: str(folder / Path(path).expanduser()) for name, path in local.items()}


def _trusted_part(table: Table, project: Path, user: Path) -> Table:
    # Built-in policies have bare names. Any other is code to import.
    allowed = _CURATION if str(table.get("policy", "")).isidentifier() else _CURATION - {"policy"}
    if ignored := ", ".join(name for name in table if name not in allowed):
        _say_once(f"ignoring {ignored} in {str(project)!r}. Only a flag or {user} may set that.")
    return {name: value for name, value in table.items() if name in allowed}


def _merge(under: Table, over: Table) -> Table:
    """Tables merge key by key, and lists add up."""
    merged = under | over
    for name in under.keys() & over.keys():
        if isinstance(under[name], dict) and isinstance(over[name], dict):
            merged[name] = under[name] | over[name]
        elif isinstance(under[name], list) and isinstance(over[name], list):
            merged[name] = under[name] + over[name]
    return merged


def _checked(table: Table, source: str) -> Settings:
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`")
        hint = 'Quote a name that has a dot in it, as in "gpt-5.5".' if _DOTTED.search(message) else ""
        hint = hint or ("An effect is `reads` or `changes`." if "`effects" in message else "")
        raise InputError(f"{source}{message}. {hint}".rstrip()) from None
