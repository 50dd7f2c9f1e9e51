"""Bringing things back before they are asked for."""

from foveal.curate.plan import Note, Plan, Rewrite
from foveal.curate.turn import Turn


def bring_back(turn: Turn, plan: Plan) -> list[Note | Rewrite]:
    return []
