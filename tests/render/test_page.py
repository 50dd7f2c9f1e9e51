import json
import re

from jinja2 import ChoiceLoader, DictLoader

from foveal.render import page
from foveal.render.charts import Chart, Series, plot, ticks
from foveal.render.text import percent

MARKUP = "</script><!--<b>\x1b[31m\ud83d"
SAMPLE = """{% extends "base.html" %}{% import "parts.html" as parts %}
{% block title %}{{ name }}{% endblock %}{% block main %}{{ parts.line_chart(chart) }}{% endblock %}"""


def test_text_stays_text_in_the_page_and_in_its_data(monkeypatch):
    environment = page._environment()
    monkeypatch.setattr(environment, "loader", ChoiceLoader([DictLoader({"sample": SAMPLE}), environment.loader]))
    html = page.render_page("sample", name=MARKUP, chart=Chart(MARKUP, [Series(MARKUP, [(0, 1)])]), data=[MARKUP])
    assert r"<h1>&lt;/script&gt;&lt;!--&lt;b&gt;\x1b[31m\ud83d</h1>" in html
    assert "<b>" not in html
    assert json.loads(re.search('application/json">(.*?)</script>', html)[1]) == [MARKUP[:-1] + "\ufffd"]


def test_ticks_are_round():
    assert ticks(1) == [0, 0.2, 0.4, 0.6, 0.8, 1]
    assert ticks(163_000) == [0, 50_000, 100_000, 150_000, 200_000]


def test_points_and_intervals_are_placed_in_percent():
    drawn = plot(Chart("", [Series("a", [(10, 0.5), (30, 1)], [(0.4, 0.6), (0.9, 1)])], y_format=percent, y_max=1))
    assert drawn.lines[0].points == [(0, 50), (100, 0)]
    assert drawn.lines[0].band == [(0, 60), (100, 10), (100, 0), (0, 40)]
    assert drawn.y_ticks[-1] == (0, "100%")
