"""How an agent is getting on, counted while its history is at hand, since a trace holds no content."""

from msgspec import Struct

from foveal.curate.history import History
from foveal.curate.overwrites import ALONGSIDE
from foveal.signals.clients import HELD_BACK
from foveal.signals.segments import Segment


class Conduct(Struct, frozen=True):
    """Of the messages that a call adds. `CallTrace` explains the fields."""

    asked: bool = False
    rereads: int = 0
    failed_edits: int = 0


def conduct_in(history: History) -> Conduct:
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
