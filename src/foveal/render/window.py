"""The page's chart of the window, call by call, with an inspector of what each call held."""

from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import asdict, replace

from foveal.measure.report.pieces import Bucket
from foveal.measure.report.values import Bill, CallRow, HistoryItem, Report
from foveal.render.blocks import Blocks, Widget
from foveal.render.text import safe

BUCKET_NAMES: dict[Bucket, str] = {
    "unlogged": "Not in the log",
    "system": "System prompt",
    "instructions": "Instructions, memory",
    "tools": "Tool definitions",
    "summary": "Summary",
    "history": "History, not itemised",
    "user": "User's words",
    "assistant": "Assistant text",
    "reasoning": "Reasoning",
    "arguments": "Tool arguments",
    "results": "Tool results",
    "media": "Media",
}
_NO_ITEMS = ("unlogged", "history")
_CALLS_WITH_TEXT = 10_000  # Past this many, an overview's cheaper logs have their figures alone.


def explorer(
    logs: Sequence[Report | None], bill: Bill, around: Sequence[tuple[Blocks, Blocks]] | None = None
) -> Widget:
    """For an overview, `around` has what stands above and below the chart while each log is open."""
    kinds = {bucket: name for bucket, name in BUCKET_NAMES.items() if bill.buckets[bucket] and bucket not in _NO_ITEMS}
    return Widget("window", {"kinds": kinds, "around": around}, _data(logs))


def _data(logs: Sequence[Report | None]) -> dict[str, object]:
    """What the script draws from. Branches share most of their text, so each text is stored once."""
    texts: dict[str, int] = {}

    def row(item: HistoryItem) -> tuple[object, ...]:
        text, calls = texts.setdefault(item.text, len(texts)), (item.first_call, item.last_call, item.since)
        return item.bucket, safe(item.tool), item.tokens, *calls, safe(item.quote), text

    def drawn(log: Report, has_text: bool) -> dict[str, object]:
        return {
            "calls": list(map(_shown, log.calls)),
            "start": log.largest_call,
            "found": log.search.in_view if log.search else [],
            "histories": [list(map(row, history.items)) if has_text else [] for history in log.histories],
        }

    before = accumulate((len(log.calls) if log else 0 for log in logs), initial=0)
    shown = [log and drawn(log, calls < _CALLS_WITH_TEXT) for log, calls in zip(logs, before, strict=False)]
    return {"names": BUCKET_NAMES, "logs": shown, "texts": [safe(text) for text in texts]}


def _shown(call: CallRow) -> dict[str, object]:
    """Without what is empty, since an overview may hold a hundred thousand calls."""
    results = {safe(tool): tokens for tool, tokens in call.results_by_tool.items()}
    curation = call.curation and replace(call.curation, reason=safe(call.curation.reason))
    buckets = {bucket: tokens for bucket, tokens in call.buckets.items() if tokens}
    made_safe = {"agent": safe(call.agent), "model": safe(call.model), "results_by_tool": results, "curation": curation}
    fields = asdict(call) | made_safe | {"buckets": buckets, "time": None}
    return {name: value for name, value in fields.items() if value is not None and value is not False}
