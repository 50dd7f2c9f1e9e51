"""Asking the conversation's own model for a summary, and taking its reply whole or not at all."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.context.check import BrokenRuleError, check
from foveal.context.draft import Draft
from foveal.context.records import Written
from foveal.context.runtime import Runtime
from foveal.curate import summary
from foveal.curate.plan import Note
from foveal.curate.turn import Summary
from foveal.meter.tokens import count_text
from foveal.wire.dialect import Dialect
from foveal.wire.fields import FieldError, expect, plain, well_formed
from foveal.wire.model import Json, Reasoning, Text

_REPLY = 4_096  # Tokens. Some models refuse a higher limit.


class Question(Struct, frozen=True):
    """A request for a summary. Any thread may use it, at any later time."""

    body: Json
    tokens: int
    length: int
    """How many messages the summary will cover."""
    runtime: Runtime
    dialect: Dialect
    scope: str
    key: str
    secret: bytes

    @classmethod
    def of(cls, runtime: Runtime, draft: Draft, body: Json) -> "Question":
        conversation, history = draft.conversation, draft.conversation.history
        key, secret = (history[-1].key, history[-1].secret) if conversation.is_within_reach else ("", b"")
        return cls(body, draft.tokens, len(history), runtime, conversation.dialect, conversation.scope, key, secret)

    def covers(self, later: Draft) -> bool:
        """Whether the summary would serve a later request."""
        scope, history = later.conversation.scope, later.conversation.history
        is_unused = later.decision.record.cut_at < self.length <= len(history)
        return scope == self.scope and is_unused and history[self.length - 1].key == self.key

    def summarised(self, response: Any) -> bool:
        """Stores the summary in a response. False if there is none, or if the scope has been erased."""
        try:
            response = {} if response is None else expect(plain(response), dict, "The response")
            text, usage = _whole_text(self.dialect, response), self.dialect.usage_in(response)
        except FieldError:
            return False
        return self.keep(text, usage.input + usage.output if usage else 0)

    def keep(self, text: str, spent: int = 0) -> bool:
        if not (text and self.key):
            return False
        written = Written(Summary(text, spent or self.tokens + count_text(text), self.length))
        return self.runtime.summaries.keep(self.scope, self.key, self.secret, written, self.runtime.clock())


def ask(runtime: Runtime, draft: Draft) -> Question | None:
    """The view as it is sent, so that it is read from the cache, and then the question."""
    if not draft.may_ask:
        return None
    conversation, decision = draft.conversation, draft.decision
    note = Note(conversation.history.end_for_notes, summary.request(draft.turn), "pins")
    asking = draft.under(replace(decision, plan=decision.plan.adding(note)))
    if asking.tokens > asking.budget:
        return None
    try:
        check(asking)
    except BrokenRuleError:
        return None
    room = min(_REPLY, asking.window - asking.tokens) if asking.window else _REPLY
    question = Question.of(runtime, asking, conversation.dialect.with_room_to_reply(asking.body(), room))
    runtime.summaries.expect(question.scope, question.key, is_stored=decision.slot.length == question.length)
    return question


def _whole_text(dialect: Dialect, response: Json) -> str:
    """Empty if the model failed, refused, was cut off or went on with its work."""
    if not response or response.get("error") or dialect.reply.cut_short(response):
        return ""
    messages = dialect.read_items(dialect.reply_items(response))
    if not all(isinstance(part, Text | Reasoning) for message in messages for part in message.parts):
        return ""
    return well_formed("\n".join(message.text for message in messages)).strip()
