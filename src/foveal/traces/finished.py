"""The report of a finished call, and the trace that is made of it."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from foveal.curate.account import Account
from foveal.curate.history import History
from foveal.curate.overwrites import ALONGSIDE
from foveal.meter.models import price
from foveal.signals.clients import HELD_BACK
from foveal.signals.segments import Segment
from foveal.traces.records import CallTrace, ToolUse, scope_digest
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Api, Call, Json, Usage

_FROM_CALL = (
    *("api", "session", "agent", "client", "observed", "assumes_summary", "hidden", "purpose", "group", "uncurated"),
    *("error", "recovery"),
)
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


class Conduct(Struct, frozen=True):
    """How the agent is getting on in the messages that a call adds. `CallTrace` explains the fields."""

    asked: bool = False
    rereads: int = 0
    failed_edits: int = 0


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
        model=model,
        **{name: getattr(call, name) for name in _FROM_CALL},
        **asdict(call.conduct),
        tool_calls=tuple(use for use in uses if use.name not in call.own_tools),
        recalls=tuple(use for use in uses if use.name in call.own_tools),
        usage=usage,
        latency=round(call.latency, 6),
        cost=price(model, usage, datetime.fromtimestamp(began, UTC)) if usage else None,
        request=call.body if content else None,
        response=(call.response or None) if content else None,
    )
    if not (account := call.account):
        return trace
    # An exception's message, after the colon, may quote the conversation.
    fault = account.fault if content else account.fault.partition(":")[0]
    return replace(trace, fault=fault, **{name: getattr(account, name) for name in _FROM_ACCOUNT})


def conduct_in(history: History) -> Conduct:
    """Counted while the history is at hand, since a trace holds no content."""
    new = history.segments_in(history.unanswered)
    results = [each for each in new if each.kind == "result"]
    return Conduct(
        asked=any(each.kind == "user" for each in new),
        rereads=sum(_is_read_again(history, each) for each in results),
        failed_edits=sum(map(_is_a_failed_edit, results)),
    )


def _is_read_again(history: History, result: Segment) -> bool:
    """Whether an earlier turn showed the file, and the agent has not changed it since."""
    if not (result.shows_a_file or (result.says_unchanged and result.action.effect == "reads")):
        return False
    for earlier in reversed(history.of_kind("result", 0, history.unanswered)):
        if earlier.action.effect == "changes" and earlier.file_names & result.file_names and earlier.went_through:
            return False
        if earlier.action.files == result.action.files and earlier.shows_a_file:
            return True
    return False


def _is_a_failed_edit(result: Segment) -> bool:
    is_an_edit = result.shows_an_edit or result.action.script != result.action.command
    return is_an_edit and bool(result.failure) and not result.text.startswith((HELD_BACK, ALONGSIDE))
