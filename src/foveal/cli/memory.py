"""`foveal memory`: see and change what an agent remembers."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from foveal.cli.output import write_new
from foveal.cli.settings import load
from foveal.cli.sources import default_notes
from foveal.errors import InputError
from foveal.render.text import one_line, plural, safe
from foveal.sources.files import MEGABYTE, read_text
from foveal.sources.memory import Memory, SavedNote
from foveal.store.location import is_url


def configure(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser)
    parser.set_defaults(store=None, scope="", key_variable=None, json=False, all=False, action="list")
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=name)
        _add_shared(command)
        return command

    action("list", "list notes").add_argument("--all", action="store_true", help="expired and quarantined too")
    search = action("search", "find notes")
    search.add_argument("query", nargs="+")
    search.add_argument("--limit", type=int, default=10, help="the most notes to show (default: 10)")
    search.add_argument("--semantic", action=argparse.BooleanOptionalAction, help="force ranking by meaning on or off")
    action("history", "show every version of a note, in full").add_argument("key")
    add = action("add", "save a note")
    add.add_argument("text")
    add.add_argument("--key", help="its subject; a note with the same key is superseded")
    add.add_argument("--days", type=float, help="expire after this long")
    add.add_argument("--always", action="store_true", help="load it in every conversation")
    edit = action("edit", "correct a note, and end its quarantine")
    edit.add_argument("key")
    edit.add_argument("text", nargs="?", help="the new text (default: open $EDITOR)")
    quarantine = action("quarantine", "withhold a note until it is edited")
    quarantine.add_argument("key")
    quarantine.add_argument("reason", nargs="?", default="suspect")
    forget = action("forget", "erase a note and its history, or a whole scope")
    target = forget.add_mutually_exclusive_group(required=True)
    target.add_argument("key", nargs="?")
    target.add_argument("--all", action="store_true", help="everything in the scope")
    export = action("export", "write the notes as Markdown")
    export.add_argument("file", nargs="?", type=Path, help="a new file (default: standard output)")
    action("import", "read notes from Markdown").add_argument("file", type=Path)


def run(args: argparse.Namespace) -> int:
    if args.key_variable is not None:
        args.scope = _behind_the_proxy(args.key_variable, args.scope)
    store = args.store or default_notes(load(args))
    if args.action not in ("add", "import") and not is_url(store) and not Path(store).expanduser().exists():
        if args.store:
            raise InputError(f"There is no store at {store}.")
        store = ":memory:"  # Looking creates nothing.
    with Memory(store, scope=args.scope, semantic=getattr(args, "semantic", None)) as memory:
        {"forget": _forget, "export": _export, "import": _import}.get(args.action, _show)(memory, args)
        if args.action == "list" and (others := [scope for scope in memory.scopes() if scope != args.scope]):
            print(one_line(f"Other scopes, for --scope: {', '.join(map(repr, others))}"), file=sys.stderr)
    return 0


def _add_shared(parser: argparse.ArgumentParser) -> None:
    """Accepted before or after the action."""
    unset = argparse.SUPPRESS
    parser.add_argument("--store", metavar="FILE|URL", default=unset, help="default: a file in your data folder")
    parser.add_argument("--scope", default=unset, help="whose notes (default: the shared ones)")
    proxied = "the proxy's notes for the API key in this variable; --scope is then the Foveal-Scope header"
    parser.add_argument("--caller", dest="key_variable", metavar="VARIABLE", default=unset, help=proxied)
    parser.add_argument("--json", action="store_true", default=unset, help="print notes as JSON")


def _behind_the_proxy(variable: str, name: str) -> str:
    from foveal.connect.proxy.scopes import scope_of_key

    if not (key := os.environ.get(variable, "").strip()):  # Not quoted back, since it may be the key itself.
        raise InputError("--caller takes the name of a variable that holds an API key, such as ANTHROPIC_API_KEY.")
    return scope_of_key(key, name)


def _notes(memory: Memory, args: argparse.Namespace) -> list[SavedNote]:
    """Those that the action finds or changes."""
    match args.action:
        case "search":
            return memory.search(" ".join(args.query), args.limit)
        case "history":
            return _versions(memory, args.key)
        case "add":
            ttl = None if args.days is None else args.days * 86_400
            return [memory.save(args.text, args.key, ttl=ttl, always=args.always)]
        case "edit":
            text = _edited(_versions(memory, args.key)[-1].text) if args.text is None else args.text
            return [memory.repair(args.key, text)]
        case "quarantine":
            return [memory.quarantine(args.key, args.reason)]
    return memory.notes(withheld=args.all)


def _forget(memory: Memory, args: argparse.Namespace) -> None:
    if args.all:
        print(f"Erased {plural(memory.forget(args.scope), 'note')}.")
    else:
        _versions(memory, args.key)
        memory.erase(args.key)
        print("Erased 1 note.")


def _export(memory: Memory, args: argparse.Namespace) -> None:
    text = memory.export_markdown()
    if args.file is None:
        sys.stdout.buffer.write((safe(text) if sys.stdout.isatty() else text).encode())
    else:
        write_new(args.file, text.encode())


def _import(memory: Memory, args: argparse.Namespace) -> None:
    stored, outranked = memory.import_markdown(read_text(args.file, 256 * MEGABYTE))
    print(f"Imported {plural(len(stored), 'note')}.")
    for note in outranked:
        print(one_line(f"Kept the store's newer note for {note.key}."))


def _versions(memory: Memory, key: str) -> list[SavedNote]:
    if not (versions := memory.history(key)):
        raise InputError(f"There is no note with the key {key!r}.")
    return versions


def _edited(text: str) -> str:
    usual = "notepad" if sys.platform == "win32" else ""
    if not (editor := os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or usual):
        raise InputError("Give the new text after the key, or set EDITOR.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "note.md")
        path.write_text(f"{text}\n", encoding="utf-8")
        try:
            subprocess.run([*_words(editor), path], check=True)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            raise InputError(f"The editor failed, so the note is unchanged: {error}") from None
        return read_text(path, MEGABYTE)


def _words(command: str) -> list[str]:
    """On Windows a backslash is part of a path, and `code` is really `code.cmd`, which only a search finds."""
    if whole := shutil.which(command):  # A path with spaces, and no quotes.
        return [whole]
    program, *arguments = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
    return [shutil.which(program) or program, *arguments]


def _show(memory: Memory, args: argparse.Namespace) -> None:
    notes, shown = _notes(memory, args), safe if args.action == "history" else one_line
    if args.json:
        sys.stdout.buffer.write(msgspec.json.encode(notes) + b"\n")
    elif not notes:
        print("No notes.")
    else:
        for note in notes:
            print(f"{safe(note.key)}  ({one_line(', '.join(_details(note)))})\n  {shown(note.text)}")


def _details(note: SavedNote) -> list[str]:
    details = [note.source, _day(note.saved)]
    if note.always:
        details.append("always")
    if note.expires is not None:
        details.append(f"{'expires' if note.expires > time.time() else 'expired'} {_day(note.expires)}")
    if note.quarantine:
        details.append(f"quarantined: {note.quarantine}")
    return details


def _day(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}"
