"""`foveal report` on what the real Claude Code logs of a run through the proxy."""

import json

import pytest

from foveal.meter.models import price
from foveal.wire.model import Usage
from tests.clients.isolation import isolated
from tests.clients.programs import FOVEAL, run
from tests.clients.task import PROMPT, Task, write_parts
from tests.clients.test_claude import BUDGET, cat, run_claude
from tests.support.provider import Provider


@isolated
def test_its_log_is_found_and_read_with_foveals_traces(tmp_path):
    def report(*arguments):
        return json.loads(run([*FOVEAL, "report", "--json", *arguments], tmp_path).stdout)

    write_parts(tmp_path)
    with Provider(Task(cat)) as provider:
        run_claude(provider.url, tmp_path, BUDGET, PROMPT)
    usages = [(each.response["model"], each.usage) for each in (*provider.log, *provider.summaries)]
    billed = sum(price(model, Usage(u.input, u.output, u.cached, u.written)) for model, u in usages)

    (row,) = report()["logs"]
    value = report(row["path"], "--find", "crate 5-100 weighs")
    assert row["quote"] == PROMPT
    assert value["traced"]["curated"]["dollars"] == pytest.approx(billed)
    assert value["traced"]["cuts"]
    assert not any(call["cache_break"] for call in value["calls"])
    assert value["search"]["left"][0]["note"].startswith("Foveal cut")
    assert value["last_call"] not in value["search"]["in_view"]
