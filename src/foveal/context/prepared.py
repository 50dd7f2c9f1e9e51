"""What `Context.curate` returns."""

from collections.abc import Callable
from functools import cached_property

from foveal.curate.account import Account
from foveal.wire.model import Json


class Prepared:
    def __init__(self, body: Json, own_tools: frozenset[str], account: Callable[[], Account]) -> None:
        self.body = body
        """The request to send. It shares unchanged messages with the caller's."""
        self.own_tools = own_tools
        """The tools in it that Foveal declared, and that `Context.answer` answers."""
        self._account = account

    @cached_property
    def account(self) -> Account:
        return self._account()
