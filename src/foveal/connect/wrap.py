"""One line for an SDK: `client = foveal.wrap(client)`."""

from importlib import import_module
from typing import TypeVar, cast

from foveal.connect.reporter import RelaySetup
from foveal.connect.sdks import Link
from foveal.connect.tally import Meter
from foveal.context import Context
from foveal.context.conversation import check_scope
from foveal.errors import InputError
from foveal.traces.tracer import Tracer

Client = TypeVar("Client")

_CLIENTS = {
    ("anthropic._base_client", "SyncAPIClient"): ("anthropic", False),
    ("anthropic._base_client", "AsyncAPIClient"): ("anthropic", True),
    ("openai._base_client", "SyncAPIClient"): ("openai", False),
    ("openai._base_client", "AsyncAPIClient"): ("openai", True),
    ("google.genai.client", "Client"): ("google", False),
    ("google.genai.client", "AsyncClient"): ("google", True),
    ("botocore.client", "BaseClient"): ("bedrock", False),
    ("aiobotocore.client", "AioBaseClient"): ("bedrock", True),
}
"""Each base class, with its adapter and whether it is async. They go by name, so that only the SDK in use is loaded."""


def wrap(
    client: Client,
    budget: int | None = None,
    *,
    context: Context | None = None,
    scope: str = "",
    observe: bool = False,
    tracer: Tracer | None = None,
    meter: Meter | None = None,
    summary: bool | None = None,
    keep_warm: bool = False,
) -> Client:
    """A copy of an `anthropic`, `openai`, `google-genai` or boto3 Bedrock client whose calls go through Foveal.

    `budget` is short for `context=Context(budget)`. With `observe`, calls go out unchanged and are only measured,
    into `tracer` or else the user's trace folder. For one call, the header `Foveal-Bypass: 1` leaves Foveal out,
    `Foveal-Scope` overrides `scope`, and `Foveal-Conversation` names the conversation. Like `with_options`, the copy
    shares the client's connections. A `meter` adds up what the calls cost, and would have cost without Foveal.

    `summary` says whether the conversation's own model is asked for one, in the background, before a cut is due. By
    default it is, if it is a hosted model with a cache in use. With `keep_warm`, the prompt cache is renewed through a
    pause. Both make requests that the caller pays for.
    """
    if context is not None and budget is not None:
        raise InputError("Give `budget` or `context`, not both: a context has its own budget.")
    check_scope(scope)
    bases = ((base.__module__, base.__name__) for base in type(client).__mro__)
    sdk, is_async = next(filter(None, map(_CLIENTS.get, bases)), (None, False))
    if not sdk:
        kind = f"{type(client).__module__}.{type(client).__qualname__}"
        raise InputError(f"wrap takes a client of the anthropic, openai, google-genai or boto3 SDK, but got {kind}.")
    tracer = tracer or (Tracer() if observe else None)
    context = context or Context(budget)
    listeners = [*([tracer.call] if tracer else []), *([meter.add] if meter else [])]
    setup = RelaySetup(context, observe, listeners, summary, keep_warm)
    return cast(Client, import_module(f"foveal.connect.sdks.{sdk}").attach(client, Link(setup, scope, is_async)))
