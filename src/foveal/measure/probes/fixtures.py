"""The fixture format: templates, from which a seed draws any number of records and facts."""

from functools import cache
from pathlib import Path
from random import Random
from string import ascii_uppercase, digits
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from foveal.errors import InputError
from foveal.measure.formats import Filled, read_toml, require

VERSION = 1
Several: TypeAlias = Annotated[tuple[Filled, ...], Meta(min_length=1)]
Choices: TypeAlias = Filled | Several
"""A pattern, or a list of texts that are taken as they are."""

_WILDCARDS = {"#": digits, "?": ascii_uppercase}


class Lookup(Struct, frozen=True, forbid_unknown_fields=True):
    """One kind of record, and the ways of asking for its value."""

    record: str
    key: Choices
    value: Choices
    questions: Several

    def __post_init__(self) -> None:
        require("{key}" in self.record and "{value}" in self.record, "The record needs both {key} and {value}")
        require(all("{key}" in each for each in self.questions), "Each question needs {key}")

    def line(self, key: str, value: str) -> str:
        return value.join(piece.replace("{key}", key) for piece in self.record.strip().split("{value}"))


class Fact(Struct, frozen=True, forbid_unknown_fields=True):
    """Something to plant in a conversation, and the ways of asking for it at the end."""

    statement: str
    value: Choices
    questions: Several
    via: Literal["user", "assistant", "tool"] = "user"
    at: Annotated[float, Meta(ge=0, le=1)] | None = None
    """How far into the conversation. By default the seed picks a place in the first half."""

    def __post_init__(self) -> None:
        require("{value}" in self.statement, "The statement needs {value}")


class Fixtures(Struct, frozen=True, forbid_unknown_fields=True):
    lookup: tuple[Lookup, ...] = ()
    fact: tuple[Fact, ...] = ()


def read_fixtures(path: Path) -> Fixtures:
    fixtures = read_toml(path, Fixtures, VERSION)
    if not (fixtures.lookup or fixtures.fact):
        raise InputError(f"{path} has no [[lookup]] and no [[fact]].")
    return fixtures


@cache
def built_in() -> Fixtures:
    return read_fixtures(Path(__file__).with_name("fixtures.toml"))


def room_in(choices: Choices) -> int:
    """How many different texts can be drawn."""
    if not isinstance(choices, str):
        return len(_distinct(choices))
    return int(len(digits) ** choices.count("#") * len(ascii_uppercase) ** choices.count("?"))


def draw(choices: Choices, count: int, random: Random) -> list[str]:
    """`count` texts that all differ."""
    if count > (room := room_in(choices)):
        named = repr(choices) if isinstance(choices, str) else f"The list that starts with {choices[0]!r}"
        raise InputError(
            f"{named} gives {room:,} different texts, but {count:,} are needed. Widen it, or ask for fewer."
        )
    if not isinstance(choices, str):
        return random.sample(_distinct(choices), count)
    drawn: dict[str, None] = {}
    while len(drawn) < count:
        drawn["".join([random.choice(_WILDCARDS[c]) if c in _WILDCARDS else c for c in choices.strip()])] = None
    return list(drawn)


def _distinct(texts: tuple[str, ...]) -> list[str]:
    """Case and outer spaces do not count, as they do not in grading."""
    return list({text.strip().casefold(): text.strip() for text in texts}.values())
