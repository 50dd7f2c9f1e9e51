"""The probes as one offline page."""

from foveal.measure.probes.grading import VERDICTS, Verdict
from foveal.measure.probes.lookups import Curve
from foveal.measure.probes.results import Probed
from foveal.render.blocks import Chart, Series
from foveal.render.page import render_page
from foveal.render.probe import words
from foveal.render.text import percent


def probe_page(probed: Probed) -> str:
    curves = [(curve, _chart(curve)) for curve in probed.curves]
    return render_page("probe.html", probed=probed, curves=curves, words=words)


def _chart(curve: Curve) -> Chart:
    def series(verdict: Verdict) -> Series:
        rates = {x: marks.rate(verdict) for x, marks in curve.points.items()}
        band = [rate.interval for rate in rates.values() if rate.interval] if verdict == "right" else []
        return Series(verdict, [(x, rate.value) for x, rate in rates.items() if rate.value is not None], band)

    title = "Answers, with the 95% interval of the right ones"
    return Chart(title, list(map(series, VERDICTS)), words.TOPICS[curve.probe].axis, y_format=percent, y_max=1)
