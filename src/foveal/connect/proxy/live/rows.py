"""A view as a list of texts, in the order and the form in which they were sent."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from hashlib import blake2b

from msgspec import Struct

from foveal.context.conversation import Conversation
from foveal.context.draft import Draft
from foveal.curate.entry import Entry
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.curate.quoting import caption
from foveal.meter.tokens import count_text
from foveal.signals.segments import Segment
from foveal.wire.model import Text


class Row(Struct, frozen=True):
    id: str
    """The same for as long as this text stands in this place."""
    kind: str
    """That of a segment or of a note, or `prompt`."""
    text: str
    tokens: int
    """As counted. `Rows.density` turns them into the model's."""
    index: int | None = None
    """Of its message. The system prompt and Foveal's notes have none."""
    caption: str = ""
    shortened_from: int = 0
    segment: Segment | None = None
    """What to pin, if it can be pinned."""


class Rows:
    """Follows one conversation, and reads a message only when it is new or changed."""

    def __init__(self) -> None:
        self.density = 1.0
        self._known: dict[Hashable, list[Row]] = {}

    def __iter__(self) -> Iterator[Row]:
        return (row for rows in self._known.values() for row in rows)

    def follow(self, draft: Draft, plan: Plan) -> None:
        conversation, self.density, known = draft.conversation, draft.gauge.density, self._known
        rewrites: defaultdict[int, tuple[Rewrite, ...]] = defaultdict(tuple)
        for rewrite in plan.rewrites:
            rewrites[rewrite.message] += (rewrite,)
        key: Hashable = conversation.preamble.fingerprint
        self._known = {key: known[key] if key in known else _prompt(conversation)}
        for place in plan.layout(len(conversation.history)):
            if isinstance(place, Note):
                self._known[place] = known.get(place) or [_note(place)]
            else:
                entry = conversation.history[place]
                key = place, entry.digest, rewrites[place]
                self._known[key] = known.get(key) or [*_message(entry, rewrites[place])]


def _prompt(conversation: Conversation) -> list[Row]:
    dialect, opening = conversation.dialect, conversation.opening
    listed = (dialect.read_units(opening, at) for at in range(len(opening)))
    parts = (part for message in (*dialect.read_system(conversation.body), *listed) for part in message.parts)
    texts = [part.text for part in parts if isinstance(part, Text)]
    return [Row(_id(at, text), "prompt", text, count_text(text)) for at, text in enumerate(texts)]


def _note(note: Note) -> Row:
    return Row(_id(note.before, note.text), note.kind, note.text, note.tokens)


def _message(entry: Entry, rewrites: Sequence[Rewrite]) -> Iterator[Row]:
    """The first segment of a part is its text. Any others are a result's media."""
    unshown = {each.part: each for each in rewrites if not each.appends}
    emptied = {each.part for each in rewrites if each.replaces == "all"}
    for at, each in enumerate(entry.segments):
        place, tokens = (entry.index, at), entry.sizes[each.part]
        label = caption(each, 80) if each.kind in ("call", "result") else ""
        # A copy, since the original gathers several times its size in analysis.
        plain = Segment(each.kind, each.source, each.index, each.part, each.turn, each.cause)
        source = plain if each.kind != "media" and each.text.strip() else None
        if rewrite := unshown.pop(each.part, None):
            text, source = rewrite.text, None if rewrite.shortens else source
            yield Row(_id(place, text), each.kind, text, rewrite.tokens, entry.index, label, tokens, source)
        elif each.part not in emptied:
            yield Row(_id(place, each.text), each.kind, each.text, tokens, entry.index, label, segment=source)
    yield from (_note(Note(entry.index, each.text, "excerpts")) for each in rewrites if each.appends)


def _id(place: object, text: str) -> str:
    return blake2b(f"{place} {text}".encode(errors="replace"), digest_size=8).hexdigest()
