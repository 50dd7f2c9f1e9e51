"""A plan says how a history becomes a view. It is all that a policy decides, and all that is stored.

    history   0 1 2 3 4 5 6 7 8 9          kept = (0,), start = 7, and a note before 7
    view      0 [note] 7 8 9

Messages that arrive later follow `start`, so an unchanged plan makes each request extend the last.
"""

from bisect import bisect_left
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from foveal.lazy import cached_property
from foveal.meter.sizes import CALL_FRAME, MESSAGE_FRAME
from foveal.meter.tokens import count_text


class Note(Struct, frozen=True, dict=True, tag=True):
    """A message of Foveal's own, placed before message `before`, or at the end if there is none yet."""

    before: int
    text: str
    kind: Literal["ledger", "summary", "pins", "config", "excerpts"] = "ledger"

    @cached_property
    def tokens(self) -> int:
        return MESSAGE_FRAME + count_text(self.text)


class Rewrite(Struct, frozen=True, dict=True, tag=True, omit_defaults=True):
    """New text for one part of a user or tool message."""

    message: int
    part: int
    text: str
    replaces: Literal["text", "all", "nothing"] = "text"
    """`text` leaves a result's media in place, `all` removes that too, and `nothing` appends."""
    loses_nothing: bool = False
    """It only leaves out what the view shows further up."""

    @property
    def shortens(self) -> bool:
        return not (self.appends or self.loses_nothing)

    @property
    def appends(self) -> bool:
        return self.replaces == "nothing"

    @cached_property
    def tokens(self) -> int:
        return CALL_FRAME + count_text(self.text)


class Plan(Struct, frozen=True):
    start: int = 0
    """The first message of the recent tier, which runs to the end of the history."""
    kept: tuple[int, ...] = ()
    """The earlier messages that stay, in order."""
    notes: tuple[Note, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()
    reason: str = ""
    """Why the last cut was made."""
    summary_tokens: int = 0
    """What summarisers have read and written for this conversation so far."""

    @property
    def texts(self) -> list[str]:
        """All that Foveal wrote."""
        return [note.text for note in self.notes] + [rewrite.text for rewrite in self.rewrites]

    def shows(self, index: int) -> bool:
        return index >= self.start or self.kept[(at := bisect_left(self.kept, index)) : at + 1] == (index,)

    def shown(self, length: int) -> list[int]:
        return [*self.kept, *range(self.start, length)]

    def adding(self, *additions: Note | Rewrite) -> "Plan":
        if not additions:
            return self
        notes = tuple(each for each in additions if isinstance(each, Note))
        rewrites = tuple(each for each in additions if isinstance(each, Rewrite))
        return replace(self, notes=self.notes + notes, rewrites=self.rewrites + rewrites)

    def extends(self, earlier: "Plan", sent: int) -> bool:
        """Whether the first `sent` messages look the same under both plans."""
        if self is earlier:
            return True
        same_messages = self.kept == earlier.kept and self.start == earlier.start
        return (same_messages or self.shown(sent) == earlier.shown(sent)) and self._upto(sent) == earlier._upto(sent)

    def shortens_more_than(self, earlier: "Plan") -> bool:
        return any(rewrite.shortens for rewrite in self.rewrites[len(earlier.rewrites) :])

    def has_the_shape_of(self, earlier: "Plan") -> bool:
        """Whether it has the same messages and parts, and differs at most in text that loses nothing."""
        if self is earlier:
            return True
        added = self.rewrites[len(earlier.rewrites) :]
        return all(each.text and not each.shortens for each in added) and self == earlier.adding(*added)

    def layout(self, length: int) -> list[int | Note]:
        """The view, as positions in the history and notes."""
        shown = self.shown(length)
        layout: list[int | Note] = [*shown]
        for note in sorted(self.notes, key=lambda note: note.before)[::-1]:
            layout.insert(bisect_left(shown, note.before), note)
        return layout

    def _upto(self, sent: int) -> tuple[list[Note], list[Rewrite]]:
        return [n for n in self.notes if n.before < sent], [r for r in self.rewrites if r.message < sent]
