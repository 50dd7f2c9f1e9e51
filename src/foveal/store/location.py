"""Opening the database that a user names, by a file's path or a PostgreSQL URL."""

import os
import re
from typing import TypeAlias

from foveal.errors import InputError
from foveal.store.database import Database, Schema

Location: TypeAlias = str | os.PathLike[str]

# Wide, because a mistyped address must not become the name of a file, password and all.
_ADDRESS = re.compile(r"://|^\s*(?:postgres(?:ql)?:|(?:host|dbname|user|password)=\S*\s+\w+=)", re.IGNORECASE)


def is_url(location: object) -> bool:
    return isinstance(location, str | os.PathLike) and bool(_ADDRESS.search(os.fspath(location)))


def open_database(location: Location, schema: Schema) -> Database:
    """With that schema's tables up to date. Raises `StoreError` if it cannot be reached, or is damaged or newer."""
    if not is_url(location):
        from foveal.store.sqlite import SqliteDatabase

        return SqliteDatabase(location, schema)
    if not (url := os.fspath(location).strip()).startswith(("postgresql://", "postgres://")):
        raise InputError("A store is a file's path, or a URL that starts with postgresql://.")
    try:
        from foveal.store.postgres import PostgresDatabase
    except ImportError:
        raise InputError("A PostgreSQL store needs an extra: pip install 'foveal[postgres]'.") from None
    return PostgresDatabase(url, schema)
