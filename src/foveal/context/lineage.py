"""Which conversation a stored decision belongs to.

A conversation is known by its messages, and many open alike. The first tool call sets one apart, since the provider
makes up its id. Until then a stored decision may be another's, so what is private in it is passed on with care: its
pins, the sources' text, and the id under which the sources keep its state.
"""

import logging
import re
import secrets
from hashlib import blake2b
from itertools import takewhile

from msgspec.structs import replace

from foveal.context.journal import Decision
from foveal.context.records import Pins, Record
from foveal.curate.history import History

_NUMBER = re.compile(r"\d+")
_HALF = 8
_log = logging.getLogger("foveal")


def fingerprint(system_prompt: str) -> str:
    """Two digests: of the prompt, and of its words without its numbers, which a clock in it changes on every call."""
    texts = (system_prompt, _NUMBER.sub("", system_prompt))
    return "".join(blake2b(text.encode(errors="replace"), digest_size=_HALF).hexdigest() for text in texts)


def wording(fingerprint: str) -> str:
    return fingerprint[2 * _HALF :]


def is_young(history: History, length: int) -> bool:
    """Whether another conversation could well have the same first `length` messages."""
    return length > 0 and not (history[length - 1].has_tools or history[0].traits.restarts)


def is_opening(history: History, record: Record) -> bool:
    """Whether the record is for a conversation's first call. One that had to be cut is too long to be another's."""
    if record.start or not is_young(history, record.length):
        return False
    return record.is_first or not history[record.length - 1].turn


def claimed(history: History, last: Decision, *, has_sources: bool) -> Record | None:
    """The young record that this history goes on from, marked with how it did, if that is yet to be stored."""
    record = last.record
    if record.sequel or last.is_carried or record.length == len(history) or not is_young(history, record.length):
        return None
    if not (has_sources or last.pins.pins or is_opening(history, record)):
        return None
    return replace(record, sequel=[*takewhile(lambda entry: not entry.has_tools, history)][-1].key)


def is_doubtful(history: History, record: Record, prompt: str) -> bool:
    """Whether the sources' text in a record may have been written for another conversation."""
    if record.length == len(history):
        return record.is_first
    return record.is_shared or (is_young(history, record.length) and _has_parted(history, record, prompt))


def reopened(last: Decision, given: Pins | None, *, is_retry: bool) -> tuple[Decision, Pins]:
    """A first call that was seen before starts anew. It keeps what was learnt of the model, and a retry its pins."""
    record = last.record
    is_same = is_retry and not (record.sequel or record.has_rival_pins)
    return Decision(replace(_learnt(record), unbound=record.unbound), written=last.written), given or (
        last.pins if is_same else Pins()
    )


def restarted(last: Decision) -> Decision:
    """What a conversation keeps when its plan no longer applies, as after the provider has summarised it."""
    record = replace(_learnt(last.record), cuts=last.record.cuts, conversation=last.record.conversation)
    return Decision(record, toolset=last.toolset, pins=last.pins)


def _learnt(record: Record) -> Record:
    known = {name: getattr(record, name) for name in ("gauge", "window", "limit", "most_bytes", "takes_turns")}
    return Record(**known)


def displacing(new: Decision, old: Decision) -> Decision:
    """A first call's decision, marked if the conversation whose place it takes may still come back for its own."""
    is_waiting = not old.record.sequel
    differs = (new.plan, new.toolset) != (old.plan, old.toolset)
    record = replace(
        new.record,
        is_shared=old.record.is_shared or (is_waiting and differs),
        has_rival_pins=old.record.has_rival_pins or (is_waiting and new.pins != old.pins),
    )
    return replace(new, record=record)


def inherited_pins(history: History, last: Decision, prompt: str) -> Pins:
    """The last call's pins, unless they may be somebody else's."""
    record = last.record
    if record.length == len(history) or not is_young(history, record.length):
        return last.pins
    is_reworded = record.is_first and wording(record.prompt) != wording(prompt)
    if not record.has_rival_pins and (record.prompt in ("", prompt) or not (record.is_shared or is_reworded)):
        return last.pins
    if last.pins.pins or record.has_rival_pins:
        _log.warning("Another conversation opened as this one did, so its pins are unknown. Pass pins= or scope=.")
    return Pins()


def conversation_id(history: History, record: Record, prompt: str) -> str:
    """The id under which sources keep a conversation's state: the last call's, unless that was another's."""
    is_parted = (
        is_young(history, record.length) and record.length < len(history) and _has_parted(history, record, prompt)
    )
    return record.conversation if (record.length or record.conversation) and not is_parted else secrets.token_hex(8)


def _has_parted(history: History, record: Record, prompt: str) -> bool:
    """Whether the conversation that a young record was decided for had another prompt, or went on another way."""
    if record.prompt and record.is_first and wording(record.prompt) != wording(prompt):
        return True
    return bool(record.sequel) and all(entry.key != record.sequel for entry in history.entries[record.length :])
