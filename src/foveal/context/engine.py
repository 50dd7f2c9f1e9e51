"""`Context`: one path from the request that an agent built to the request that is sent."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, Self, TypedDict, Unpack

from foveal.context.conversation import Incoming, check_scope
from foveal.context.options import Options
from foveal.context.records import Pins
from foveal.context.runtime import Receipt, Runtime
from foveal.context.session import Prepared, Session
from foveal.curate.account import Explanation
from foveal.curate.policies import policy_named
from foveal.curate.recall import AS_TEXT_ONLY
from foveal.curate.settings import Effects, Pin, Shares, Tuning
from foveal.curate.turn import Policy, Summariser
from foveal.meter.models import CachePrices
from foveal.sources.base import Source
from foveal.store.decisions import ResilientStore, Store, open_store
from foveal.wire.fields import expect, plain
from foveal.wire.formats import dialect_of
from foveal.wire.model import Call, Json, Result


class Where(TypedDict, total=False):
    scope: str
    """Partitions all state."""
    conversation: str
    """An id that proves two requests to be of one conversation. Give it to every method, or to none."""
    api: str | None
    """The body's format, where it could be in several."""


class Dependant(Protocol):
    """Work in the background, which must end before what it works on is erased or closed."""

    def forget(self, scope: str) -> None: ...

    def close(self) -> None: ...


class Context:
    """Holds any number of conversations to a budget. Safe across threads, and across processes given a `store`.

    Every method takes the request as the caller built it, never the prepared one.

    `pins` hold in every conversation, beside its own. `budgets` outranks `budget` for the models that it names, and
    a name there may hold `*`.
    """

    def __init__(
        self,
        budget: int | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        clock: Callable[[], float] = time.time,
        *,
        policy: str | Policy = "foveal",
        summarise: Summariser | None = None,
        sources: Iterable[Source] = (),
        defer_tools: bool = False,
        shares: Shares = Shares(),  # noqa: B008 (frozen)
        tuning: Tuning = Tuning(),  # noqa: B008
        caps: bool = False,
        strict: bool = False,
        window: int | None = None,
        cache: CachePrices | None = None,
        effects: Effects | None = None,
        alternate: bool | None = None,
        pins: Iterable[str | Pin] = (),
        budgets: Mapping[str, int] | None = None,
    ) -> None:
        policy = policy_named(policy) if isinstance(policy, str) else policy
        options = Options(
            *(budget, window, policy, summarise, tuple(sources), defer_tools, shares, tuning, caps, strict, cache),
            effects={} if effects is None else effects,
            alternate=alternate,
            pins=Pins.of(pins).pins,
            budgets={} if budgets is None else budgets,
        )
        self.clock = clock
        self.dependants: list[Dependant] = []
        self.store = ResilientStore(open_store(store))
        self._runtime = Runtime(options, self.store, clock)

    def session(
        self, body: Json, *, scope: str = "", conversation: str = "", api: str | None = None, path: str = ""
    ) -> Session:
        """One request, for a loop that does several things with it. Some formats name the model in the URL's `path`."""
        request = Incoming(dialect_of(body, api), body, scope, expect(conversation, str, "conversation"), path)
        return Session(self._runtime, request)

    def prepare(self, body: Json, *, pins: Iterable[str | Pin] | None = None, **where: Unpack[Where]) -> Json:
        """The request to send in place of `body`, which is not changed. `pins` replaces the conversation's pins.

        Raises `InputError` for a malformed body, and `BudgetError` when it cannot fit a window that is certain, or the
        budget under `strict`. Any other fault is logged, and the request goes out as best it can.
        """
        return self.session(body, **where).prepare(pins)

    async def aprepare(self, body: Json, *, pins: Iterable[str | Pin] | None = None, **where: Unpack[Where]) -> Json:
        """`prepare` in a worker thread, since the store or a summariser may block."""
        import asyncio

        return await asyncio.to_thread(self.prepare, body, pins=pins, **where)

    def curate(self, body: Json, *, pins: Iterable[str | Pin] | None = None, **where: Unpack[Where]) -> Prepared:
        """`prepare`, with an account of what it did."""
        return self.session(body, **where).curate(pins)

    def record(self, body: Json, response: Any, **where: Unpack[Where]) -> None:
        """Calibrates the counts from the usage in a response, given as JSON or as the SDK's object."""
        self.session(body, **where).record(response)

    def calibrate(self, receipt: Receipt, response: Any) -> None:
        """`record`, for a caller that kept the receipt from `curate`."""
        self._runtime.calibrate(receipt, response)

    def summary_request(self, body: Json, **where: Unpack[Where]) -> Json | None:
        """The request that asks the conversation's model for a summary of its view, or None if there can be none."""
        question = self.session(body, **where).summary_request()
        return question.body if question else None

    def summarised(self, body: Json, response: Any, **where: Unpack[Where]) -> bool:
        """Keeps the response to `summary_request(body)` for the next cut. False unless it is a whole summary."""
        return self.session(body, **where).summarised(response)

    def answer(self, body: Json, tool_call: Any, **where: Unpack[Where]) -> str | None:
        """The result for a call to one of Foveal's tools, or for one that it holds back. None for any other."""
        session = self.session(body, **where)
        if not isinstance(tool_call, Call):
            tool_call = session.dialect.read_call(expect(plain(tool_call), dict, "The tool call"))
        if not (tool_call and (result := session.answer(tool_call))):
            return None
        return AS_TEXT_ONLY if result.extras else result.text

    def recall(
        self,
        body: Json,
        query: str | None = None,
        *,
        handle: str | None = None,
        lines: str | Sequence[int] | None = None,
        **where: Unpack[Where],
    ) -> str:
        """The passages that match `query`, or exactly the text behind `handle`: all of it, or `lines` such as 40-90."""
        return self.session(body, **where).recall(query, handle, lines)

    def explain(self, body: Json, **where: Unpack[Where]) -> Explanation:
        """What is in view for this request, what is not, and why. It stores nothing."""
        return self.session(body, **where).explain()

    def overflowed(
        self, body: Json, window: int | None = None, tokens: int | None = None, **where: Unpack[Where]
    ) -> bool:
        """The provider found the request too long, and may have named its window and its own count.

        Returns whether `prepare` now gives a smaller one.
        """
        return self.session(body, **where).overflowed(window, tokens)

    def unbind(self, body: Json, **where: Unpack[Where]) -> bool:
        """The provider refused reasoning as bound to another conversation. From now on all of this history's stays out.

        Returns whether there was any to remove.
        """
        return self.session(body, **where).unbind()

    def remember(
        self,
        body: Json,
        shown: Sequence[Json],
        actual: Sequence[Json],
        pending: Sequence[Result] = (),
        **where: Unpack[Where],
    ) -> None:
        """Keeps a hidden exchange. Where a later history continues `body` with the items `shown`, the model sees
        `actual` in their place, and its `pending` results join the client's that follow."""
        self.session(body, **where).remember(shown, actual, pending)

    def forget(self, scope: str = "") -> None:
        """Erases everything kept for a scope, here and in the sources."""
        check_scope(scope)
        for dependant in self.dependants:
            dependant.forget(scope)
        for cache in (self._runtime.summaries, self._runtime.reader, self._runtime.journal):
            cache.forget(scope)
        with ExitStack() as stack:  # One that fails does not keep the others from being erased.
            for holder in (self.store, *self._runtime.options.sources):
                if forget := getattr(holder, "forget", None):
                    stack.callback(forget, scope)

    def close(self) -> None:
        for each in (*self.dependants, self.store):
            each.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
