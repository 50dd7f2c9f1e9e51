"""Keeping an agent's run going when Foveal has failed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from foveal.errors import BudgetError

_log = logging.getLogger("foveal")


@contextmanager
def surviving(doing: str) -> Iterator[None]:
    """Logs any fault in the block, and goes on. A request that cannot fit is the caller's to hear of."""
    try:
        yield
    except BudgetError:
        raise
    except Exception as error:
        # The message may quote the conversation, so it is logged only when debugging.
        _log.error("Foveal failed to %s (%s). The call goes on.", doing, type(error).__name__)
        _log.debug("The fault in full:", exc_info=True)
