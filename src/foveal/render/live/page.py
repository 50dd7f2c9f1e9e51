"""The live page: a shell that holds no content, and the state with which its script fills it.

The module itself is the proxy's `Front`. The script only ever sets these words as text. Each item of a list has an
`id`, by which the script leaves it alone for as long as it stays.
"""

import time
from functools import cache

from foveal.connect.proxy.live.routes import Scene
from foveal.connect.proxy.live.rows import Row
from foveal.connect.proxy.live.watched import Cut, Point, SideCall, Watched
from foveal.curate.settings import Pin
from foveal.render.live import words
from foveal.render.live.words import status
from foveal.render.page import render_page
from foveal.render.text import NO_FIGURE, compact, money, one_line, plural, safe
from foveal.render.text import safe as text
from foveal.wire.model import Json

__all__ = ["page", "state", "status", "text"]

_KINDS = {"user": "You", "reply": "Model", "call": "Call", "result": "Result", "media": "File", "prompt": "System"}
_KINDS |= {"system": "Client", "notice": "Client"}
_FAILURES = {
    "401": "the provider refused the key (401)",
    "429": "the provider's rate limit was reached (429)",
    "502": "the provider could not be reached (502)",
    "504": "the provider did not answer in time (504)",
    "529": "the provider is overloaded (529)",
    "interrupted": "no reply came",
    "unusable reply": "the reply was cut off, or was no summary",
    "failed reply": "the reply ended in an error",
}
_LABEL = 120  # Characters.


@cache
def page() -> str:
    return render_page("live/live.html", scripts=("live/live.js",))


def state(scene: Scene, shown: Watched | None, cut: int) -> Json:
    """With the details of one conversation, and of its cut at that call or else of the one in use."""
    every = sorted(scene.conversations, key=lambda each: each.number)
    return {
        "verdict": words.verdict(scene.totals) or "Waiting for the first reply.",
        "assumptions": safe(words.assumptions(scene.totals)),
        "warnings": [safe(line) for line in words.warnings(scene.totals)],
        "conversations": [{"id": each.id, "name": _name(each)} for each in every],
        "shown": shown and _details(shown, cut),
    }


def _name(watched: Watched) -> str:
    tags = {"sub-agent": watched.identity.agent, "no tools": not watched.has_tools, "held out": watched.is_held_out}
    parts = [one_line(watched.title, 60) or "No text", *filter(tags.get, tags), watched.account.model]
    return one_line(f"{watched.number}. {' · '.join(parts)}")


def _details(watched: Watched, chosen: int) -> Json:
    cuts, handover, density = [*reversed(watched.cuts)], watched.handover, watched.rows.density
    in_use = next((each for each in cuts if handover and each.handover == handover), None)
    cut = next((each for each in cuts if each.call == chosen), in_use or next(iter(cuts), None))
    pins = [_pin(f"s{at}", pin) | {"size": "from settings"} for at, pin in enumerate(watched.standing)]
    return {
        "number": watched.number,
        "id": watched.id,
        "matters": watched.matters,
        "note": _note(watched),
        "failure": watched.failure and f"The last call failed: {_why(watched.failure)}.",
        "steerable": not watched.is_observed,
        "wants_a_cut": watched.wants_a_cut,
        "figures": _figures(watched),
        "budget": watched.account.budget,
        "points": [[each.number, each.tokens, each.whole, each.is_cut, bool(each.error)] for each in watched.points],
        "cuts": [{"id": str(each.call), "name": _headline(each) + " (in use)" * (each is in_use)} for each in cuts],
        "in_use": in_use and str(in_use.call),
        "cut": cut and _cut(cut, density, is_in_use=cut is in_use),
        "rows": [_row(row, density) for row in watched.rows],
        "pins": pins + [_pin(number, pin) | {"order": {"unpin": number}} for pin, number in watched.pins.items()],
        "summaries": [_summary(each) for each in watched.summaries],
        "recalls": [_event(each.call, each.at, each.text) for each in watched.recalls],
        "failures": [_failure(each) for each in watched.points if each.error],
    }


def _note(watched: Watched) -> str:
    if watched.is_held_out:
        return "This conversation is in the holdout, and goes out unchanged."
    if watched.is_observed:
        return "Foveal is only observing. This is what it would have done."
    if watched.has_new_pins:
        return "Your change of pins goes with the next call."
    if watched.has_lost_pins:
        return (
            "Its pins were left out. The agent sends no session id, and its history did not prove them to be its own."
        )
    excess = watched.account.excess
    return f"What cannot be cut is {excess:,} tokens over the budget." if excess else ""


def _figures(watched: Watched) -> list[list[str]]:
    """A name, a figure, a remark and a tone for each."""
    net, last, budget, is_observed = watched.net, watched.points[-1], watched.account.budget, watched.is_observed
    bill = ["Billed", NO_FIGURE, "no known price" * bool(net.unpriced), ""]
    if net.without_foveal:
        remark = f"Foveal {words.change(net, is_observed)}"
        tone = "warn" if net.with_foveal > net.without_foveal else "good"
        bill = ["Billed", money(words.paid(net, is_observed)), remark, tone]
    return [
        ["In view", compact(last.tokens), f"of a budget of {compact(budget)}" * bool(budget), ""],
        ["Whole history", compact(last.whole), "tokens that the agent holds", ""],
        ["Cuts", f"{watched.cut_count:,}", f"{plural(watched.calls, 'call')} through this proxy", ""],
        bill,
    ]


def _headline(cut: Cut) -> str:
    if not cut.sizes:
        return f"Found at call {cut.call}"
    return f"Call {cut.call}: {compact(cut.sizes[0])} to {compact(cut.sizes[1])}, because {cut.reason}"


def _cut(cut: Cut, density: float, *, is_in_use: bool) -> Json:
    messages = plural(len({row.index for row in cut.left}), "message")
    return {
        "id": str(cut.call),
        "heading": f"What left: {messages}" if cut.sizes else "This proxy did not see what left",
        "left": [_row(row, density) for row in cut.left],
        "title": "The handover in use" if is_in_use else "The handover, no longer in use",
        "ledger": safe("\n\n".join(row.text for row in cut.handover)) or "Nothing was put in its place.",
    }


def _row(row: Row, density: float) -> Json:
    """Its text is fetched when it is opened."""
    return {
        "id": row.id,
        "kind": _KINDS.get(row.kind, "Foveal"),
        "label": _label(row.caption or row.text),
        "size": compact(density * row.tokens)
        + (f" of {compact(density * row.shortened_from)}" if row.shortened_from else ""),
        "order": row.segment and {"pin_row": row.id},
    }


def _pin(number: object, pin: Pin) -> Json:
    text = pin.text or f"The results of {pin.tool}"
    return {"id": f"{number} {hash(pin)}", "label": _label(text), "text": safe(text)}


def _event(call: int, at: float, text: str) -> Json:
    clock = time.strftime("%H:%M:%S", time.localtime(at))
    return {
        "id": f"{at} {hash(text)}",
        "kind": f"Call {call}",
        "label": _label(text),
        "size": clock,
        "text": safe(text),
    }


def _summary(summary: SideCall) -> Json:
    event = _event(summary.call, summary.at, f"It failed: {_why(summary.error)}." if summary.error else summary.text)
    cost = "no known price" if summary.dollars is None else money(summary.dollars)
    return event | {"size": f"asked at {event['size']} · {cost}"}


def _failure(point: Point) -> Json:
    return _event(point.number, point.at, _why(point.error).capitalize())


def _why(error: str) -> str:
    return _FAILURES.get(error) or (f"the provider answered {error}" if error.isdecimal() else one_line(error))


def _label(text: str) -> str:
    return one_line(text.lstrip()[: 2 * _LABEL], _LABEL)
