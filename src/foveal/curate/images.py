"""Keeping a view within the provider's limits on images."""

from collections.abc import Sequence

from msgspec.structs import replace

from foveal.curate.entry import Entry
from foveal.curate.plan import Plan, Rewrite
from foveal.curate.turn import Turn
from foveal.meter.media import ImageLimits, Picture, surplus
from foveal.signals.segments import Segment
from foveal.wire.model import Media, Result

_Images = dict[tuple[int, int], list[tuple[Segment, Picture]]]
"""By message and part."""


def within_image_limits(turn: Turn, plan: Plan, limits: ImageLimits) -> Plan:
    """The plan itself if its view is within them. Otherwise marks take the place of some images."""
    history = turn.history
    if not history.of_kind("media"):
        return plan
    images = history.fold(_with_images, _Images(), len(history))
    rewrites = {(each.message, each.part): each for each in plan.rewrites if not each.appends}
    emptied = {place for place, each in rewrites.items() if each.replaces == "all"}
    shown = [place for place in images if plan.shows(place[0]) and place not in emptied]
    sent = sum(index < history.unanswered for index, _ in shown)
    going = surplus([[picture for _, picture in images[place]] for place in shown], limits, sent)
    for index, part in (shown[at] for at in going if turn.editable(shown[at][0])):
        source, old = history[index].message.parts[part], rewrites.get((index, part))
        text = old.text if old else source.text if isinstance(source, Result) else ""
        marks = (_mark(each, limits.takes(picture), turn.can_recall) for each, picture in images[index, part])
        others = tuple(each for each in plan.rewrites if each is not old)
        plan = replace(plan, rewrites=(*others, Rewrite(index, part, "\n".join([text, *marks]).lstrip("\n"), "all")))
    return replace(plan, reason="the images passed the provider's limit") if going and going[0] < sent else plan


def _mark(image: Segment, is_taken: bool, can_recall: bool) -> str:
    if not is_taken:
        return f"[… image {image.handle} not shown: larger than the provider takes]"
    return f"[… image not shown: more images than the provider takes{f'; recall {image.handle}' if can_recall else ''}]"


def _with_images(known: _Images, entries: Sequence[Entry]) -> _Images:
    found = _Images()
    for each in (segment for entry in entries for segment in entry.segments):
        if isinstance(each.source, Media) and each.source.kind == "image":
            found.setdefault(each.place, []).append((each, Picture.of(each.source)))
    return known | found if found else known
