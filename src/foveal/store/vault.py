"""Values that can be read only by someone who has the conversation that they belong to.

What Foveal stores quotes tool output, which may hold any secret in any shape. So each value is encrypted whole, with
AES-SIV, under a secret that follows from the conversation and is never stored. The same value in the same place seals
alike, so a store can still compare and swap it.
"""

import logging
from collections.abc import Callable, Collection, Mapping
from hashlib import blake2b
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from msgspec import Struct

from foveal.store import migration
from foveal.store.decisions import ResilientStore

T = TypeVar("T")


class Place(Struct, frozen=True):
    """Where a value is kept, and what opens it. A value that is moved to another key or scope does not open."""

    scope: str
    key: str
    """It starts with the format's version, and a letter for the kind of value."""
    secret: bytes

    @classmethod
    def named(cls, scope: str, name: str) -> "Place":
        """For a value whose name is its secret, under a key that does not give the name away."""
        secret = name.encode(errors="surrogatepass")
        return cls(scope, f"2n{blake2b(secret, digest_size=16, person=b'key').hexdigest()}", secret)

    def seal(self, value: object) -> bytes:
        return self._cipher().encrypt(msgspec.json.encode(value), [self.key.encode(), b"/" + self.scope.encode()])

    def open(self, stored: bytes | None, kind: type[T]) -> T | None:
        """None if nothing is stored, or if it is damaged or was not sealed for this place."""
        if stored is None:
            return None
        try:
            plain = self._cipher().decrypt(stored, [self.key.encode(), b"/" + self.scope.encode()])
            return msgspec.json.decode(plain, type=kind)
        except (InvalidTag, ValueError):
            logging.getLogger("foveal").warning("A stored decision is damaged. The conversation goes on without it.")
            return None

    def _cipher(self) -> AESSIV:
        return AESSIV(blake2b(self.secret, digest_size=32).digest())


class Vault:
    """Reads and writes encrypted values in a store. The places given to one call must share a scope."""

    def __init__(self, store: ResilientStore, clock: Callable[[], float]) -> None:
        self.store, self.clock = store, clock
        self._has_older = migration.has_older_values(store)

    def fetch(self, places: Collection[Place]) -> dict[str, bytes]:
        """The sealed values that exist, by key."""
        if not places:
            return {}
        scope = next(iter(places)).scope
        found = self.store.get(scope, [place.key for place in places])
        if self._has_older and (missing := {place.key: place for place in places if place.key not in found}):
            older = migration.older_values(self.store, scope, {key: place.secret for key, place in missing.items()})
            found |= {key: self.settle(missing[key], missing[key].seal(value)) for key, value in older.items()}
        return found

    def read(self, place: Place, kind: type[T]) -> T | None:
        return place.open(self.fetch([place]).get(place.key), kind)

    def write(self, place: Place, value: object) -> None:
        """Replaces whatever is there."""
        if (held := self.settle(place, sealed := place.seal(value))) != sealed:
            self.settle(place, sealed, replacing=held)

    def settle(self, place: Place, sealed: bytes, replacing: bytes | None = None) -> bytes:
        return self.store.settle(place.scope, place.key, sealed, self.clock(), replacing)

    def keep(self, scope: str, sealed: Mapping[str, bytes]) -> None:
        self.store.keep(scope, sealed, self.clock())
