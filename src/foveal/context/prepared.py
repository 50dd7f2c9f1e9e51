"""What `Context.curate` returns."""

from msgspec import Struct

from foveal.curate.account import Account
from foveal.wire.model import Json


class Prepared(Struct, frozen=True):
    body: Json
    """The request to send. It shares unchanged messages with the caller's."""
    own_tools: frozenset[str]
    """The tools in it that Foveal declared, and that `Context.answer` answers."""
    account: Account
