"""Checking a view before it is sent, and what to do when Foveal itself has failed. The agent's run must go on."""

import logging
import traceback
from contextlib import suppress
from pathlib import Path

from foveal.context.draft import Draft
from foveal.meter.models import model_named
from foveal.wire.dialect import Dialect
from foveal.wire.fields import plain
from foveal.wire.model import Json, Message, Request
from foveal.wire.rules import out_of_turn

_log = logging.getLogger("foveal")


class BrokenRuleError(Exception):
    """The message names a rule and perhaps a call's id, but quotes nothing."""


def check(draft: Draft) -> None:
    """Raises `BrokenRuleError` if the view breaks a rule that the caller's request keeps."""
    conversation, body = draft.conversation, draft.body()
    dialect, parsed = conversation.dialect, conversation.known.parsed
    # Most of a view is the caller's own items, which have been read already.
    known = {
        tuple(map(id, conversation.units[at])): parsed[at].message for at in draft.decision.plan.shown(len(parsed))
    }
    units = dialect.units(dialect.items(body)).between(len(conversation.opening))
    if not draft.decision.record.cuts:
        units = units.between(len(conversation.whole) - len(parsed))
    view = [known.get(tuple(map(id, unit))) or dialect.read_units(units, at) for at, unit in enumerate(units)]
    if broken := _broken(draft, view, body):
        broken -= _broken(draft, [reading.message for reading in parsed], conversation.body)
    if broken:
        raise BrokenRuleError(min(broken))


def _broken(draft: Draft, messages: list[Message], body: Json) -> set[str]:
    dialect = draft.conversation.dialect
    found = list(dialect.violations(Request(dialect.api, "", (), (), tuple(messages), body)))
    if draft.decision.record.takes_turns and all(message.role != "system" for message in messages):
        found += out_of_turn(messages)
    return {violation.rpartition(": ")[2] for violation in found}  # Without the place, which a cut changes.


def fall_back(error: Exception, dialect: Dialect, body: Json, last: Draft | None) -> tuple[Json, Draft | None, str]:
    """The last view plus the new messages. Failing that, the original, less any reasoning bound to Foveal's views."""
    place = traceback.extract_tb(error.__traceback__)[-1]  # The error's own text may quote the conversation.
    fault = f"{type(error).__name__} in {place.name}, {Path(place.filename).name}:{place.lineno}"
    if isinstance(error, BrokenRuleError):
        fault = f"the view broke a rule of its format: {error}"
    _log.debug("The fault in full:", exc_info=error)
    if last is not None:
        with suppress(Exception):
            check(last)
            sent = last.body()
            last.account()  # If this call cannot be accounted for, it is no safe fallback.
            _log.error("Foveal failed (%s), and sends its last view plus the new messages.", fault)
            return sent, last, fault
    _log.error("Foveal failed (%s), and sends the original request.", fault)
    original = dict(body)
    with suppress(Exception):
        if dialect.strips_reasoning and model_named(dialect.model_of(body)).binds_reasoning:
            units = dialect.units(plain(dialect.items(body)))
            original[dialect.list_field] = [item for unit in units for item in dialect.without_reasoning(unit)]
    return original, None, fault
