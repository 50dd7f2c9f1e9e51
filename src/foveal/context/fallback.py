"""What to send when Foveal itself has failed. The agent's run must go on."""

import logging
import traceback
from contextlib import suppress
from pathlib import Path

from foveal.context.call import Call
from foveal.meter.models import model_named
from foveal.wire.fields import plain
from foveal.wire.formats import dialect_of
from foveal.wire.model import Json

_log = logging.getLogger("foveal")


def fall_back(error: Exception, body: Json, api: str | None, last: Call | None) -> tuple[Json, Call | None, str]:
    """The last view plus the new messages. Failing that, the original, less any reasoning bound to Foveal's views."""
    place = traceback.extract_tb(error.__traceback__)[-1]  # The error's own text may quote the conversation.
    fault = f"{type(error).__name__} in {place.name}, {Path(place.filename).name}:{place.lineno}"
    _log.debug("The fault in full:", exc_info=error)
    if last is not None:
        with suppress(Exception):
            sent = last.body()
            last.account()  # If this call cannot be accounted for, it is no safe fallback.
            _log.error("Foveal failed (%s), and sends its last view plus the new messages.", fault)
            return sent, last, fault
    _log.error("Foveal failed (%s), and sends the original request.", fault)
    original = dict(body)
    with suppress(Exception):
        dialect = dialect_of(body, api)
        if dialect.strips_reasoning and model_named(body["model"]).binds_reasoning:
            units = dialect.units(plain(dialect.items(body)))
            original[dialect.list_field] = [item for unit in units for item in dialect.without_reasoning(unit)]
    return original, None, fault
