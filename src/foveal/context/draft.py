"""A draft is a conversation under a decision: the request as it would be sent, measured and written out."""

from collections.abc import Callable
from math import isfinite

from msgspec import Struct
from msgspec.structs import replace

from foveal.context import deferral, toolbox
from foveal.context.compose import compose
from foveal.context.conversation import Conversation
from foveal.context.journal import Decision
from foveal.context.options import Options
from foveal.context.records import Toolset
from foveal.curate import regions
from foveal.curate.account import Account
from foveal.curate.settings import DEFAULT_BUDGET
from foveal.curate.turn import Turn, voided
from foveal.errors import BudgetError
from foveal.lazy import cached_property
from foveal.meter.calibration import Gauge
from foveal.meter.models import CachePrices
from foveal.signals.segments import RECALL, Segment
from foveal.sources.base import Caller
from foveal.wire.model import Json, Tool

_USUAL_REPLY = 8_192
_LARGEST_RESULT = 8_000
_UNLIMITED = 100_000_000
_STAND_IN = 50  # Tokens.
_REMEDIES = {"system": "Shorten the system prompt", "tools": "Offer fewer tools"}


class Draft(Struct, frozen=True, dict=True):
    """Sizes are in the counter's tokens, and `gauge` turns them into the model's. Limits are in the model's."""

    options: Options
    conversation: Conversation
    decision: Decision
    is_fresh: bool = False
    """The decision was made for this very request, so the size that it holds is exact."""
    is_cut_asked: bool = False

    @cached_property
    def gauge(self) -> Gauge:
        model, learned = self.conversation.model, self.decision.record.gauge
        return learned if self.is_same_model else Gauge(model.name, model.density)

    @cached_property
    def sure_window(self) -> int | None:
        """The window as the provider or the caller has named it. Only that is a reason to refuse a request."""
        return (self.decision.record.window if self.is_same_model else 0) or self.options.window

    @cached_property
    def window(self) -> int | None:
        """A listed window is disregarded once the provider has taken more, or if what cannot be cut is more."""
        history, listed = self.conversation.history, self.conversation.model.window
        if self.sure_window or not listed:
            return self.sure_window
        least = self.gauge.estimate(self.conversation.preamble.system_tokens + history.tokens(0, history.opening))
        return listed if max(least, self.gauge.billed) <= listed else None

    @cached_property
    def ceiling(self) -> int | None:
        """What the window leaves after the reply. A limit near the whole window is a formality, and not a need."""
        if not (window := self.window):
            return None
        reply = self.conversation.dialect.reply_limit(self.conversation.body) or min(_USUAL_REPLY, window // 8)
        return window - (reply if reply <= window * 2 // 3 else window // 4)

    @cached_property
    def budget(self) -> int:
        limit = self.decision.record.limit if self.is_same_model else 0
        chosen = _UNLIMITED if self.wants_all else self.options.budget_for(self.conversation.model.name)
        return min(filter(None, (chosen or DEFAULT_BUDGET, self.ceiling, limit, self._within_bytes)))

    @cached_property
    def wants_all(self) -> bool:
        """A summary that replaces the client's history must be made from all of it that the window takes."""
        return self.conversation.dialect.asks_for_summary(self.conversation.body)

    @property
    def wants_turns(self) -> bool:
        """Whether the server may demand that the user and the model alternate."""
        if self.conversation.dialect.alternates:
            return True
        return not self.conversation.model.is_hosted if self.options.alternate is None else self.options.alternate

    @cached_property
    def bytes(self) -> int:
        """About the size of the history in view, as JSON."""
        plan, parsed = self.decision.plan, self.conversation.known.parsed
        emptied = {each.message for each in plan.rewrites if each.replaces == "all"}
        return sum(parsed[at].size for at in plan.shown(len(parsed)) if at not in emptied)

    @property
    def _within_bytes(self) -> int:
        """A budget that brings the view under the limit on bytes, or 0 if it is. Images are cheap, but bulky."""
        conversation, plan = self.conversation, self.decision.plan
        most = self.decision.record.most_bytes or conversation.dialect.most_bytes * 19 // 20
        if conversation.known.most_bytes <= most or self.bytes <= most:
            return 0
        shown = sum(conversation.history[at].tokens for at in plan.shown(len(conversation.history)))
        return self.gauge.estimate(self._fixed + int(0.9 * shown * most / self.bytes))

    @cached_property
    def cache(self) -> CachePrices:
        conversation = self.conversation
        asked = conversation.dialect.cache_lifetime(conversation.body, conversation.markers)
        # Clients send Claude's markers to any server, and one with a cache of its own kind ignores them.
        is_heeded = isfinite(conversation.model.cache.lifetime)
        return self.options.cache or conversation.model.cache_for(asked if is_heeded else None)

    @cached_property
    def _declared(self) -> list[Tool]:
        return toolbox.declared(self.conversation, self.decision.toolset, has_sources=bool(self.options.sources))

    @cached_property
    def own_tools(self) -> list[Tool]:
        return toolbox.with_a_place(self.conversation, self._declared, defers=self.decision.toolset.defers)

    @property
    def withholds(self) -> bool:
        return len(self.own_tools) < len(self._declared)

    @property
    def can_recall(self) -> bool:
        conversation, toolset = self.conversation, self.decision.toolset
        name = toolbox.name_of(toolset, RECALL)
        is_offered = name in conversation.preamble.tool_tokens or any(tool.name == name for tool in self.own_tools)
        return bool(toolset.own) and is_offered and conversation.dialect.tool_choice(conversation.body) != "fixed"

    @cached_property
    def _fixed(self) -> int:
        stand_ins = sum([len(entry.traits.stand_ins) for entry in self.conversation.history.numbered])
        return self.conversation.preamble.system_tokens + self.tool_tokens + _STAND_IN * stand_ins

    @cached_property
    def loaded(self) -> deferral.Loaded:
        decision, conversation = self.decision, self.conversation
        if not (decision.toolset.defers and conversation.dialect.leaves_tool_choice_free(conversation.body)):
            return deferral.Loaded()
        name = toolbox.name_of(decision.toolset, deferral.SEARCH)
        return deferral.loaded(conversation, name, decision.plan, decision.record.cut_at)

    @cached_property
    def client_tool_tokens(self) -> int:
        """The client's tools as it sent them. One that it defers counts once the history has called it."""
        preamble, history = self.conversation.preamble, self.conversation.history
        deferred = {tool.name for tool in preamble.tools if tool.deferred}
        unloaded = deferred - history.tools_called if deferred else deferred
        tokens = sum([size for name, size in preamble.tool_tokens.items() if name not in unloaded])
        return tokens + preamble.listed_tool_tokens + self.conversation.model.tool_preface * preamble.has_tools

    @cached_property
    def tool_tokens(self) -> int:
        unloaded = self.loaded.out_of_view if self.decision.toolset.defers else ()
        deferred = sum([self.conversation.preamble.tool_tokens[name] for name in unloaded])
        return self.client_tool_tokens - deferred + toolbox.own_tokens(self.conversation, self.own_tools)

    @cached_property
    def turn(self) -> Turn:
        """The call as it stands under its decision."""
        options, conversation, record = self.options, self.conversation, self.decision.record
        dialect, history = conversation.dialect, conversation.history
        binds = conversation.model.binds_reasoning or bool(record.unbound)
        return Turn(
            history=history,
            budget=self.gauge.allowance(self.budget) - self._margin,
            plan=self.decision.plan,
            sent=max(record.length, history.unanswered),
            is_first=not record.length,
            fixed=self._fixed,
            density=self.gauge.density,
            window=self.gauge.allowance(self.window * 9 // 10) if self.window else None,
            cut_at=record.cut_at,
            cache=self.cache,
            binds_reasoning=binds,
            strips_reasoning=dialect.strips_reasoning and binds,
            unbound=record.unbound,
            provider_clears=dialect.clears_results(conversation.body),
            can_recall=self.can_recall,
            pins=options.with_pins(self.decision.pins.pins),
            shares=options.shares,
            tuning=replace(options.tuning, early=1) if self.wants_all else options.tuning,
            caps=options.caps and not self.wants_all,
            summarise=options.summarise,
            summary=written.summary if (written := self.decision.written) else None,
            is_cut_asked=self.is_cut_asked and not self.wants_all,
            effects={**conversation.preamble.effects, **options.effects},
        )

    @property
    def counted_whole(self) -> int:
        """The request as the client built it."""
        return (
            self.conversation.preamble.system_tokens + self.client_tool_tokens + self.conversation.history.total_tokens
        )

    @cached_property
    def counted(self) -> int:
        return self.decision.record.counted if self.is_fresh else self.turn.size(self.decision.plan)

    @cached_property
    def tokens(self) -> int:
        return self.gauge.estimate(self.counted)

    @cached_property
    def regions(self) -> dict[str, int]:
        """In the model's tokens, adding up to `tokens`."""
        counted = regions.measure(self.turn, self.decision.plan, self.tool_tokens)
        scaled = {str(region): size * self.tokens // max(1, self.counted) for region, size in counted.items()}
        scaled[max(scaled, key=scaled.__getitem__)] += self.tokens - sum(scaled.values())
        return scaled

    def enforce_limits(self) -> None:
        options = self.options
        limit = self.budget if options.strict else None if options.is_baseline else self.sure_window
        if limit is None or not self.conversation.is_within_reach:
            return
        if self.tokens > limit:
            shorten = _REMEDIES.get(max(self.regions, key=self.regions.__getitem__), "Shorten the task or the pins")
            widen = "raise the budget" if options.strict else "pass window= if the model's is larger"
            raise BudgetError(limit, self.regions, f"{shorten}, or {widen}.")

    def body(self) -> Json:
        if not self.conversation.is_within_reach:
            return dict(self.conversation.body)
        return compose(self.conversation, self.decision, self.own_tools, self.loaded)

    def account(self, fault: str = "") -> Account:
        conversation, record, plan = self.conversation, self.decision.record, self.decision.plan
        history = conversation.history
        excerpts = [note.tokens for note in plan.notes if note.kind == "excerpts" and note.before >= history.unanswered]
        appended = [each.tokens for each in plan.rewrites if each.appends and each.message >= history.unanswered]
        return Account(
            conversation=self.id,
            api=conversation.dialect.api,
            model=conversation.model.name,
            budget=self.budget,
            tokens=self.tokens,
            original_tokens=self.gauge.estimate(self.counted_whole),
            new_tokens=round(self.gauge.density * history.tokens(history.exchange(history.unanswered - 1)[0])),
            unmarked_tokens=self._unmarked_tokens,
            excess=max(0, self.tokens - self.budget),
            regions=self.regions,
            cut=plan.reason if record.is_cut and record.length == len(history) else "",
            cuts=record.cuts,
            ledger_tokens=round(
                self.gauge.density * sum(n.tokens for n in plan.notes if n.kind in ("ledger", "summary"))
            ),
            shaped=sum(rewrite.shortens and plan.shows(rewrite.message) for rewrite in plan.rewrites),
            brought_back=round(self.gauge.density * sum(excerpts + appended)),
            reasoning_removed=len(voided(history, plan, record.unbound)),
            summary_tokens=plan.summary_tokens,
            wants_summary=record.wants_summary and not self.turn.has_new_summary and self.may_ask,
            left_out=record.left_out,
            fault=fault,
        )

    @property
    def _unmarked_tokens(self) -> int:
        """What follows the client's last cache marker. Foveal's own markers are not the client's."""
        conversation, dialect = self.conversation, self.conversation.dialect
        if dialect.caches_unasked or not conversation.model.needs_markers or dialect.markers_in([conversation.body]):
            return 0
        if not conversation.markers:
            return self.gauge.estimate(self.counted_whole)
        marked = conversation.known.markers[-1][0] + 1 if conversation.known.markers else 0
        return round(self.gauge.density * conversation.history.tokens(marked))

    @property
    def may_ask(self) -> bool:
        """Whether a question can follow this view and be answered in prose, with nothing before it changed."""
        conversation, history = self.conversation, self.conversation.history
        dialect, body = conversation.dialect, conversation.body
        is_open = history.unanswered <= history.end_for_notes and history.prefill == len(history)
        is_free = dialect.leaves_tool_choice_free(body) and not (dialect.repeats_a_request(body) or self.wants_all)
        return conversation.is_within_reach and is_open and is_free

    @property
    def is_decided(self) -> bool:
        """Whether the decision was made for this very history."""
        return 0 < self.decision.record.length == len(self.conversation.history) and not self.decision.is_carried

    @property
    def id(self) -> str:
        return self.decision.record.lineage.label or self.conversation.id

    @property
    def open_prompt(self) -> str:
        """The system prompt's fingerprint, unless the model has seen more than that and these messages."""
        lineage, conversation = self.decision.record.lineage, self.conversation
        has_scratchpad = conversation.name and self.options.sources  # Under an id, it outlasts the messages.
        has_seen_more = lineage.has_seen_more or lineage.is_shared or self.decision.record.quotes_more or has_scratchpad
        return "" if has_seen_more else conversation.preamble.fingerprint

    def caller(self, room: int | None = None) -> Caller:
        """Whom a source works for. By default its room is what one result may take and still arrive whole."""
        shares = self.options.shares
        guaranteed = {
            region: (used, int(self.budget * getattr(shares, region))) for region, used in self.regions.items()
        }
        if room is None:
            room = max(100, min(_LARGEST_RESULT, self.turn.share(shares.buffer) * 9 // 10))
        return Caller(self.conversation.scope, self.id, room, guaranteed)

    @property
    def hides(self) -> Callable[[Segment], bool]:
        """For the segments of the whole history."""
        if summarised := len(self.conversation.whole) - len(self.conversation.history):
            return lambda segment: segment.index < summarised + self.decision.plan.start
        return self.turn.hides(self.decision.plan)

    def under(self, decision: Decision, *, is_fresh: bool = False) -> "Draft":
        return Draft(self.options, self.conversation, decision, is_fresh, self.is_cut_asked)

    def with_toolset(self, toolset: Toolset) -> "Draft":
        return self.under(replace(self.decision, toolset=toolset))

    @property
    def _margin(self) -> int:
        """Room for error in the count of what the provider has not yet reported on."""
        history = self.conversation.history
        if self.conversation.model.is_counted_exactly and abs(self.gauge.density - 1) < 0.01:  # As far as usage shows.
            return 0
        return min(self.gauge.allowance(self.budget) // 20, history.tokens(max(0, history.unanswered - 1)) // 4)

    @property
    def is_same_model(self) -> bool:
        gauge = self.decision.record.gauge
        return gauge.model == self.conversation.model.name and (bool(self.decision.record.length) or gauge != Gauge())
