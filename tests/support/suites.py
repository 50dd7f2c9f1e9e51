"""Running one trial of a suite against the strict provider, with a script that may know the fixture."""

import json
import re

from foveal.agent.endpoint import Endpoint
from foveal.measure.fixtures import built_in
from foveal.measure.suites import SUITES
from foveal.measure.suites.curated import Curated
from foveal.measure.suites.suite import Scale, suite_rows
from tests.support.provider import Provider

MODELS = {"messages": "claude-opus-5-6", "chat": "gpt-5.5", "responses": "gpt-6.3-astra"}
BUDGET, SCALE = 6_000, Scale(size=15_000)
BUILT_IN = built_in()


def condition_of(suite, name, system=None, scale=SCALE, fixtures=BUILT_IN):
    planned = suite_rows([SUITES[suite]], fixtures, system or Curated(budget=BUDGET), scale)
    return next(each for each in planned if each.name == name)


def graded(condition, model, number=0, api="chat"):
    """The marks and the requests. `model(fixture, request)` gives a reply, or a dict to send as JSON."""
    fixture, _ = condition.draw(number)

    def script(request):
        reply = model(fixture, request)
        return json.dumps(reply) if isinstance(reply, dict) else reply

    with Provider(script) as provider, Endpoint(provider.url, api, MODELS[api], "made-up") as endpoint:
        marks = condition.trial(number).run(endpoint)
    assert provider.rejections == []
    return totals_of(marks), [exchange.request for exchange in provider.log]


def totals_of(marks):
    """Without the marks that name single items."""
    return {name: mark for name, mark in marks.items() if ": " not in name}


def ids_of(request, *texts):
    """The ids under which the request shows these texts. One that it does not show has none."""
    return [found[1] for text in texts if (found := re.search(rf"\[(\w+)\] {re.escape(text)}", request.text))]
