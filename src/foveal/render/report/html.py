"""A report as one offline page."""

from msgspec.structs import replace

from foveal.measure.report.values import CallRow, Item, Overview, Report
from foveal.render.page import render_page
from foveal.render.report import words
from foveal.render.text import safe


def report_page(report: Report | Overview) -> str:
    if isinstance(report, Overview):
        return render_page("report/overview.html", report=report, words=words)
    return render_page("report/log.html", scripts=("report/window.js",), data=_data(report), report=report, words=words)


def _data(report: Report) -> dict[str, object]:
    """What the script draws from. Branches share most of their text, so each text is stored once."""
    texts: dict[str, int] = {}

    def row(item: Item) -> tuple[object, ...]:
        text = texts.setdefault(item.text, len(texts))
        return item.bucket, safe(item.tool), item.tokens, item.first_call, item.last_call, safe(item.quote), text

    histories = [list(map(row, history.items)) for history in report.histories]
    return {
        "names": words.BUCKET_NAMES,
        "calls": list(map(_shown, report.calls)),
        "start": report.largest_call,
        "found": report.search.in_view if report.search else [],
        "histories": histories,
        "texts": [safe(text) for text in texts],
    }


def _shown(call: CallRow) -> CallRow:
    results = {safe(tool): tokens for tool, tokens in call.results_by_tool.items()}
    curation = call.curation and replace(call.curation, reason=safe(call.curation.reason))
    return replace(call, agent=safe(call.agent), model=safe(call.model), results_by_tool=results, curation=curation)
