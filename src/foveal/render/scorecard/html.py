"""A scorecard as one offline page."""

from foveal.measure.scorecard import Scorecard
from foveal.measure.scorecard_changes import Comparison
from foveal.render.page import render_page
from foveal.render.scorecard import words


def scorecard_page(card: Scorecard, comparison: Comparison | None) -> str:
    return render_page("scorecard.html", card=card, comparison=comparison, words=words)
