"""Opening the store that a user named."""

import os

from foveal.errors import InputError
from foveal.store.base import Store
from foveal.store.memory import MemoryStore


def open_store(location: str | os.PathLike[str] | Store | None) -> Store:
    if location is None:
        return MemoryStore()
    if not isinstance(location, str | os.PathLike):
        return location
    scheme, is_url, _ = os.fspath(location).partition("://")
    if is_url:
        raise InputError(f"A store is a file path, not a {scheme}:// URL.")
    from foveal.store.sqlite import SqliteStore

    return SqliteStore(location)
