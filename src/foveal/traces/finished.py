"""The report of a finished call, and the trace that is made of it."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from foveal.curate.account import Account
from foveal.meter.models import price
from foveal.traces.conduct import Conduct
from foveal.traces.records import CallTrace, ToolUse, scope_digest
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Api, Call, Json, Usage

_FROM_ACCOUNT = (
    *("conversation", "budget", "tokens", "original_tokens", "excess", "regions", "cut", "cuts", "shaped"),
    *("brought_back", "reasoning_removed", "summary_tokens", "ledger_tokens", "new_tokens", "unmarked_tokens"),
)


class Identity(NamedTuple):
    """What tells one conversation from another."""

    scope: str
    session: str
    agent: str
    conversation: str


class Finished(Struct, frozen=True, kw_only=True):
    """One call to the provider that has ended, well or not. `CallTrace` explains the fields that it shares."""

    api: Api
    body: Json
    """As the client built it."""
    response: Json | None = None
    """The provider's whole response, put together if it was streamed. The reporter must not change it afterwards."""
    account: Account | None = None
    own_tools: Collection[str] = ()
    latency: float = 0.0
    scope: str = ""
    session: str = ""
    agent: str = ""
    client: str = ""
    observed: bool = False
    assumes_summary: bool = False
    hidden: bool = False
    purpose: str = ""
    group: str = ""
    uncurated: str = ""
    conduct: Conduct = Conduct()
    window: int | None = None
    """The model's, if it is known."""
    error: str = ""
    recovery: str = ""
    mended: tuple[str, ...] = ()
    """The earlier recoveries that this call shows to have worked."""
    secrets: Sequence[str] = ()
    """The call's credentials, to be redacted wherever they turn up."""

    def identity(self) -> Identity:
        return Identity(self.scope, self.session, self.agent, self.account.conversation if self.account else "")

    def model(self) -> str:
        """Some formats name it in the URL, which only the account has seen."""
        named = self.body.get("model") or (self.account and self.account.model)
        return str(named or (self.response or {}).get("model") or "")

    def usage(self) -> Usage | None:
        return DIALECTS[self.api].usage_in(self.response or {})

    def calls(self) -> list[Call]:
        """The reply's calls, to the client's tools and to Foveal's."""
        dialect = DIALECTS[self.api]
        reply = dialect.read_items(dialect.reply_items(self.response)) if self.response and not self.error else []
        return [call for message in reply for call in message.calls]

    def recalls(self) -> list[Call]:
        return [call for call in self.calls() if call.name in self.own_tools] if self.own_tools else []


def trace_of(call: Finished, began: float, *, content: bool) -> CallTrace:
    """Not yet redacted."""
    model, usage = call.model(), call.usage()
    uses = [ToolUse(each.name, each.id, each.arguments if content else None) for each in call.calls()]
    trace = CallTrace(
        time=began,
        scope=scope_digest(call.scope),
        session=call.session,
        agent=call.agent,
        api=call.api,
        model=model,
        client=call.client,
        observed=call.observed,
        assumes_summary=call.assumes_summary,
        hidden=call.hidden,
        purpose=call.purpose,
        group=call.group,
        uncurated=call.uncurated,
        **asdict(call.conduct),
        tool_calls=tuple(use for use in uses if use.name not in call.own_tools),
        recalls=tuple(use for use in uses if use.name in call.own_tools),
        usage=usage,
        latency=round(call.latency, 6),
        cost=price(model, usage, datetime.fromtimestamp(began, UTC)) if usage else None,
        error=call.error,
        recovery=call.recovery,
        request=call.body if content else None,
        response=(call.response or None) if content else None,
    )
    if not (account := call.account):
        return trace
    # An exception's message, after the colon, may quote the conversation.
    fault = account.fault if content else account.fault.partition(":")[0]
    return replace(trace, fault=fault, **{name: getattr(account, name) for name in _FROM_ACCOUNT})
