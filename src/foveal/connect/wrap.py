"""One line for an SDK: `client = foveal.wrap(client)`."""

from typing import Any, TypeVar, cast

from foveal.connect.sdks import anthropic, openai
from foveal.connect.sdks.link import Link
from foveal.connect.turn import Setup
from foveal.context import Context
from foveal.context.conversation import check_scope
from foveal.errors import InputError
from foveal.traces.tracer import Tracer

Client = TypeVar("Client")


def wrap(
    client: Client,
    budget: int | None = None,
    *,
    context: Context | None = None,
    scope: str = "",
    observe: bool = False,
    tracer: Tracer | None = None,
) -> Client:
    """A copy of an `anthropic` or `openai` client whose calls to the model go through Foveal.

    `budget` is short for `context=Context(budget)`. With `observe`, calls go out unchanged and are only measured,
    into `tracer` or else the user's trace folder. For one call, the header `Foveal-Bypass: 1` leaves Foveal out
    and `Foveal-Scope` overrides `scope`. Like `with_options`, the copy shares the client's connections.
    """
    if context is not None and budget is not None:
        raise InputError("Give `budget` or `context`, not both: a context has its own budget.")
    check_scope(scope)
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(client).__mro__}
    attach = next((attach for base, attach in _SDKS.items() if base in bases), None)
    if attach is None:
        kind = f"{type(client).__module__}.{type(client).__qualname__}"
        raise InputError(f"wrap takes a client of the anthropic or openai SDK, such as OpenAI(), but got {kind}.")
    tracer = tracer or (Tracer() if observe else None)
    setup = Setup(context or Context(budget), observe, [tracer.call] if tracer else [])
    return cast(Client, attach(client, Link(setup, scope)))


# Told apart by name, so that neither SDK has to be installed for the other's sake.
_SDKS: dict[tuple[str, str], Any] = {
    ("anthropic", "SyncAPIClient"): anthropic.attach,
    ("anthropic", "AsyncAPIClient"): anthropic.attach_async,
    ("openai", "SyncAPIClient"): openai.attach,
    ("openai", "AsyncAPIClient"): openai.attach_async,
}
