import json
import re

import pytest

from foveal.agent.loop import Agent
from foveal.agent.subagents import SubAgents
from foveal.agent.workspace import Workspace
from foveal.context import Context
from foveal.errors import InputError
from foveal.meter.tokens import count_text
from tests.support.provider import Call, Reply, in_turn
from tests.support.trees import plant

RECORDS = {f"rec-{n:02}": f"The reading is marker{n:02}x." for n in range(30)}


def finding(text, *evidence, limitations=""):
    return json.dumps({"finding": text, "evidence": evidence, "limitations": limitations})


def test_a_sub_agent_handed_2_of_30_records_sees_none_of_the_other_28(connect, api):
    provider, endpoint = connect(
        in_turn(
            Reply(calls=[Call("delegate", {"task": "Compare.", "records": ["rec-07", "rec-21"]})]),
            Reply(calls=[Call("open_evidence", {"id": "rec-03"}), Call("read_artifact", {"name": "rec-03"})]),
            finding("They differ.", "rec-07", "rec-99", limitations="No dates."),
            Reply(calls=[Call("open_evidence", {"id": "rec-07"})]),
            "Done.",
        ),
        api,
    )
    helpers = SubAgents(endpoint, RECORDS)
    run = Agent(endpoint, Context(sources=[helpers])).run("A private remark. Compare two readings.")

    inner = provider.log[1:3]
    for exchange in inner:
        body = json.dumps(exchange.request.body)
        assert re.findall(r"marker\d\dx|private remark", body) == ["marker07x", "marker21x"]
    assert "marker" not in provider.log[3].request.text
    assert provider.log[4].request.results == [
        "Finding: They differ.\nEvidence: rec-07\nLimitations: No dates. It cited what it never saw: rec-99.",
        RECORDS["rec-07"],
    ]
    assert helpers.tally.usage.input == sum(exchange.usage.input for exchange in inner)
    assert (run.tally.calls, helpers.tally.calls, endpoint.tally.calls) == (3, 2, 5)
    assert provider.rejections == []


def test_what_a_lent_tool_returned_is_evidence_in_its_own_scope(connect, tmp_path):
    def script(request):
        if not request.results:
            assert "list_files" not in request.tools
            return Reply(calls=[Call("read_file", {"path": "a"})])
        return f"```json\n{finding('It is 4.', re.search(r'id (e.{8})', request.results[0])[1])}\n```"

    helpers = SubAgents(connect(script)[1], tools=Workspace(plant(tmp_path, {"a": "n = 4"})).reading_tools())
    (evidence,) = helpers.run("What is n?", tools=["read_file"], scope="ana").evidence
    assert helpers.open(evidence, "ana") == "1: n = 4"
    with pytest.raises(InputError, match="No finding cites"):
        helpers.open(evidence, "bo")
    Context(sources=[helpers]).forget("ana")
    with pytest.raises(InputError, match="No finding cites"):
        helpers.open(evidence, "ana")


def test_a_record_over_the_budget_is_handed_as_an_artifact(connect):
    def script(request):
        if not request.results:
            name = re.search(r"\w{8}-big.log", request.text)[0]
            return Reply(calls=[Call("read_artifact", {"name": name, "match": "event 9876$"})])
        return finding(request.results[0], "big.log")

    provider, endpoint = connect(script)
    log = "\n".join(f"event {n}" for n in range(20_000))
    found = SubAgents(endpoint, {"big.log": log}, budget=4_000).run("Find it.", ["big.log"])
    assert (found.text, found.evidence) == ("1 lines match. 9877: event 9876", ("big.log",))
    assert max(each.usage.input for each in provider.log) < 1_000


def test_a_rambling_reply_is_kept_short_and_flagged(connect):
    found = SubAgents(connect(in_turn("See rec-01. " + "And so on. " * 900))[1], RECORDS).run("Look.", ["rec-01"])
    assert (found.evidence, found.limitations) == (("rec-01",), "It did not answer in the agreed form.")
    assert count_text(str(found)) < 450


@pytest.mark.parametrize(("limit", "said"), [({"max_turns": 2}, "out of turns"), ({"max_cost": 1e-9}, "spending")])
def test_a_limit_is_reported_as_a_limitation(connect, limit, said):
    assert said in SubAgents(connect(in_turn(Reply(calls=[Call("x")])))[1], **limit).run("Look.").limitations


@pytest.mark.parametrize(("asked", "cause"), [({"records": ["nope"]}, "no record"), ({"tools": ["x"]}, "be lent")])
def test_a_wrong_handoff_makes_no_call(connect, asked, cause):
    provider, endpoint = connect(in_turn(""))
    with pytest.raises(InputError, match=cause):
        SubAgents(endpoint, RECORDS).run("Look.", **asked)
    assert not provider.log
