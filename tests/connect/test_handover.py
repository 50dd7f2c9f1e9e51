"""What a cut needs of the tool loop: no blind overwrites, and recalled images."""

import base64
import re

import pytest

from foveal import Context
from tests.connect.harness import ALL_APIS, READ, connected, file_text
from tests.support.conversations import Talk, talk_in, text_of
from tests.support.ledgers import module, photo
from tests.support.provider import Call, Provider, Reply, in_turn

SOURCE = module("charge", "refund")
WRITE = Call("write", {"path": "pay.py", "content": "new"})
each_api, each_kind = pytest.mark.parametrize("api", ALL_APIS), pytest.mark.parametrize("stream", [False, True])


def reading(path):
    return Reply(calls=[Call("read", {"path": path})])


def writer(agent, monkeypatch):
    """The agent, with a tool that overwrites files."""
    monkeypatch.setitem(READ, agent.api, talk_in(agent.api).tool("write"))
    agent.read = lambda path: SOURCE if path == "pay.py" else file_text(path, 70)
    return agent


def run_to(agent, provider, last, reads=12):
    provider.script = in_turn(reading("pay.py"), *(reading(f"f{number}.md") for number in range(reads)), *last)
    agent.ask("Tidy up.")
    for _ in range(reads):
        agent.step()
    return agent.step()


@each_api
@pytest.mark.parametrize(("way", "stream"), [("wrap", False), ("proxy", True)])
def test_a_blind_overwrite_is_held_back_once_and_the_model_told_to_read(api, stream, way, monkeypatch):
    better = Call("write", {"path": "pay.py", "content": "better"})
    with Provider() as provider, connected(way, api, provider.url, Context(8_000), stream=stream) as agent:
        seen = run_to(
            writer(agent, monkeypatch), provider, [Reply("Writing.", [WRITE]), Reply(calls=[better]), "Done."]
        )
        assert [arguments["content"] for _, _, arguments in seen.calls] == ["better"]
        assert SOURCE not in provider.log[-2].request.text
        assert "Read the file" in provider.log[-1].request.results[-1]
        assert agent.step().text == "Done."
    assert not provider.rejections
    assert provider.log[-1].request.text.count("held this call back") == 1


@each_api
@pytest.mark.parametrize(("path", "reads", "stream"), [("new.py", 12, True), ("pay.py", 2, False)])
def test_a_new_file_or_one_in_view_is_written_at_once(api, stream, path, reads, monkeypatch):
    with Provider() as provider, connected("wrap", api, provider.url, Context(8_000), stream=stream) as agent:
        last = [Reply("Writing.", [Call("write", {"path": path, "content": "x"})])]
        seen = run_to(writer(agent, monkeypatch), provider, last, reads)
    assert (seen.text, len(seen.calls), len(provider.log)) == ("Writing.", 1, reads + 2)


@each_api
@each_kind
def test_the_calls_beside_one_that_is_held_back_go_ahead(api, stream, monkeypatch):
    with Provider() as provider, connected("wrap", api, provider.url, Context(8_000), stream=stream) as agent:
        last = [Reply(calls=[WRITE, Call("read", {"path": "z.md"})]), "Done."]
        assert [name for _, name, _ in run_to(writer(agent, monkeypatch), provider, last).calls] == ["read"]
        agent.step()
    assert not provider.rejections
    assert "Read the file" in provider.log[-1].request.text


def test_a_loop_of_ones_own_is_told_so_by_answer():
    talk, context = Talk("chat", tools=("read", "write")).use("read", {"path": "pay.py"}, SOURCE), Context(8_000)
    call = talk.call("write", WRITE.arguments)
    assert context.answer(talk.body, call) is None
    assert "Read the file" in (shown := context.answer(talk.work(60).body, call))
    assert context.answer(talk.use("write", WRITE.arguments, shown).body, call) is None


@each_api
def test_the_model_can_recall_an_image(api):
    image = photo(api, 7)
    talk = (
        talk_in(api)
        .reply("Send it.")
        .say([image])
        .reply("Seen.")
        .say("Now sort the logs by date, newest first.")
        .work(30)
    )
    data = text_of({"input": image}).split("\n")[-1].rpartition(",")[2]

    def script(request):
        handle = re.search(r"\[image\].*?(h\d{9})", request.text)[1]
        return "A cat." if request.number else Reply(calls=[Call("recall", {"handle": handle})])

    with Provider(script) as provider, connected("wrap", api, provider.url, Context(8_000)) as agent:
        agent.history = talk.items
        if api == "converse":  # boto3 takes bytes.
            image["image"]["source"]["bytes"] = base64.b64decode(data)
        assert agent.step().text == "A cat."
    assert [data in each.request.text.replace("-", "+").replace("_", "/") for each in provider.log] == [False, True]
