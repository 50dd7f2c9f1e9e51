"""The rounds that make one reply: answering the model's calls to Foveal, and going on until it has a reply."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from foveal.connect.reporter import surviving
from foveal.context.session import Prepared, Session
from foveal.curate.overwrites import ALONGSIDE
from foveal.wire.model import Call, Json, Message, Result

ROUNDS = 8
"""The most rounds that the model may spend on Foveal's tools alone before it has to reply."""
LAST_LOOK = "\n\n[Foveal: that was the last look-up for this reply. Go on with what you have.]"
GAVE_UP = f"[Foveal ended this reply: the model was still only looking things up after {ROUNDS} rounds.]"


class Rounds:
    def __init__(self, session: Session) -> None:
        self._first = self.session = session
        """The request as the client would have built it, had it seen the rounds so far."""
        self.reply = session.dialect.reply()
        self.responses: list[Json] = []
        self.discarded: list[Json] = []
        """Responses that were billed and then asked for again."""
        self.items: list[Json] = []
        """What the hidden rounds have added to the history."""
        self.joined: Json | None = None
        """The client's reply, if it is not simply the provider's."""
        self.ending = b""
        """That reply's last events, if it is streamed."""
        self.watched: list[str] = []
        """The client's tools whose calls in this round may have to be held back."""
        self._visible: list[Json] = []

    def begin(self, prepared: Prepared) -> Json:
        """Starts a round, and returns its request."""
        self.reply.begin(prepared.own_tools)
        self.watched = [] if prepared.account.fault else self.session.may_hold_back()
        return self.session.dialect.forbidding_calls(prepared.body) if len(self.responses) == ROUNDS else prepared.body

    def hold_back(self, response: Json) -> None:
        """Makes a tool Foveal's for this round, if a call to it must not reach the client, and has not yet."""
        watched, self.watched = self.watched, []
        with surviving("look at a call"):
            if watched and not self.reply.cut_short(response):
                self.reply.own |= {call.name for call in self.calls_in(response) if self.session.held_back(call)}

    def take(self, response: Json) -> bool:
        """Answers a round's calls to Foveal. True if those were all that the model asked for, and it must go on."""
        dialect, reply = self.session.dialect, self.reply
        if not (reply.own or reply.altered or self.items):
            return False
        items = dialect.reply_items(response)
        calls = self.calls_in(response)
        own = [call for call in calls if call.name in reply.own]
        if not (own or self.responses or self.discarded or reply.altered):
            return False
        self.responses.append(response)
        self._visible.append(reply.visible(response))
        if not own or reply.cut_short(response):
            self._finish(dialect.reply_items(self._visible[-1]))
        elif len(own) < len(calls) or reply.asks_client(items):
            self._finish(items, pending=[_as_text(self._answer(call)) for call in own])
        elif len(self.responses) > ROUNDS:
            logging.getLogger("foveal").warning("%s", GAVE_UP)
            notice, self.ending = reply.say(GAVE_UP)
            self.responses.append(notice)
            self._visible.append(notice)
            self._finish(dialect.reply_items(notice))
        else:
            self.items += [*items, *dialect.write_message(Message("tool", tuple(map(self._answer, own))))]
            self.session = self._first.continued(self.items, self.responses)
            return True
        return False

    def calls_in(self, response: Json) -> list[Call]:
        dialect = self.session.dialect
        return [call for message in dialect.read_items(dialect.reply_items(response)) for call in message.calls]

    def _answer(self, call: Call) -> Result:
        with surviving(f"answer {call.name}"):
            if result := self.session.answer(call):
                return replace(result, text=result.text + LAST_LOOK) if len(self.responses) == ROUNDS else result
            if call.name in self.session.may_hold_back():
                return Result(call.id, ALONGSIDE, failed=True)
        return Result(call.id, f"{call.name} is not available just now. Go on without it.", failed=True)

    def _finish(self, last: Sequence[Json], pending: Sequence[Result] = ()) -> None:
        """Makes the client's reply, and stores what really happened before the client can act on it."""
        reply = self.reply
        joined = reply.join(self._visible)
        self.joined = joined = reply.with_usage(joined, [*self.discarded, *self.responses])
        self.ending += reply.close(joined)
        shown, actual = self.session.dialect.reply_items(joined), reply.sendable([*self.items, *last])
        with surviving("remember a hidden exchange"):
            if reply.sendable(shown) != actual:
                self._first.remember(shown, actual, pending)
            self._first.redirect(joined, self.responses, pending)


def _as_text(result: Result) -> Result:
    """A result that must wait for the client's is stored, and the store keeps no attachments."""
    return Result(result.call_id, "To see an attachment, call recall with no other tool.") if result.extras else result
