"""What binds the agent besides the user's words: its mode, plan, to-do list, running work and instructions."""

from typing import get_args

from foveal.curate.history import History
from foveal.curate.ledger.section import Line, Material
from foveal.curate.ledger.words import latest_cues, least_for_words
from foveal.curate.plan import Rewrite
from foveal.curate.quoting import caption, fenced, inline, label_of
from foveal.curate.shaping import shorten
from foveal.curate.turn import Turn
from foveal.signals.bindings import Binding, Matter

_CLAIMS = get_args(Matter)
_SHORTEST, _FRAME = 60, 40  # Tokens.
_MOST_RUNNING, _SETTINGS_SHARE = 12, 0.25
_LAPSED = "[A notice of a mode stood here. That mode has ended.]"


def in_force(material: Material, room: int) -> list[Line]:
    """Each whole, in order of claim and then newest first. Those that do not fit share what is left."""
    history = material.history
    # The user's words have as good a claim. What can be recalled also leaves room for the rest of the handover.
    room -= room // 2 if material.handles else min(room // 2, least_for_words(history, material.plan.start))
    hidden = [each for each in history.bindings.in_force.values() if _is_out_of_view(material, each)]
    hidden.sort(key=lambda each: (_CLAIMS.index(each.matter), not each.remark, -each.source.index))
    stale = [each for each in hidden if each.matter == "running"][_MOST_RUNNING:]
    lines: list[Line] = []
    too_large: list[Binding] = []
    for_settings = int(_SETTINGS_SHARE * room)
    for binding in (each for each in hidden if each not in stale):
        line, is_setting = Line.of(binding.source, _quoted(binding, binding.text)), binding.matter == "setting"
        if line.tokens <= (min(room, for_settings) if is_setting else room):
            lines.append(line)
            room, for_settings = room - line.tokens, for_settings - line.tokens * is_setting
        elif not is_setting:
            too_large.append(binding)
    for left, binding in zip(range(len(too_large), 0, -1), too_large, strict=True):
        if (limit := room // left - _FRAME) >= _SHORTEST:
            span = (binding.remark.start, binding.remark.end) if binding.remark else None
            text = shorten(binding.source, limit, handles=material.handles, cues=latest_cues(history), within=span)
            lines.append(Line.of(binding.source, _quoted(binding, text)))
            room -= lines[-1].tokens
    return lines


def never_cut(history: History, end: int) -> tuple[int, ...]:
    """The messages before `end` that a cut leaves, less the client's that have lapsed or that the ledger tells."""
    lapsed = {(each.source, each.remark) for each in history.bindings.lapsed}

    def is_over(index: int) -> bool:
        remarks = [(segment, remark) for segment in history[index].segments for remark in segment.remarks]
        over = (pair in lapsed or pair[1].meaning in ("passing", "report") for pair in remarks)
        return history[index].role == "system" and history[index].message.is_bare and bool(remarks) and all(over)

    return tuple(index for index in history.standing(end) if not is_over(index))


def without_lapsed_modes(turn: Turn) -> list[Rewrite]:
    """The task stays whole, but a mode that the client announced beside it stays only until it ends."""
    texts: dict[tuple[int, int], str] = {}
    for lapsed in turn.history.bindings.lapsed:
        source = lapsed.source
        if source.index < turn.history.opening and turn.editable(source.index):
            place = source.index, source.part
            texts[place] = texts.get(place, source.text).replace(lapsed.text, _LAPSED)
    return [Rewrite(*place, text) for place, text in texts.items()]


def _is_out_of_view(material: Material, binding: Binding) -> bool:
    source = binding.source
    if binding.matter == "to-do list" and binding.text.startswith("#"):
        return True  # It was made one call at a time, so no one message shows it.
    shortened = (
        each.text for each in material.plan.rewrites if (each.message, each.part) == (source.index, source.part)
    )
    return material.hides(source) and not any(binding.text in text for text in shortened)


def _quoted(binding: Binding, text: str) -> str:
    source = binding.source
    if binding.matter == "running":
        return f"- No word yet of the end of {inline(text, 80)}, started by {caption(source, 160)}"
    if binding.matter == "to-do list":
        return f"- Your to-do list:\n{fenced(text, 'assistant' if source.kind == 'call' else 'tool output')}"
    if binding.remark:
        caveat = "- You have edited this since it was loaded:\n" * binding.is_edited
        return caveat + fenced(text, label_of(source, relays="the client"))
    return f"- You read {caption(source, 160)}, to follow where it applies:\n{fenced(text, 'tool output')}"
