"""The hidden tool loop as an agent meets it: in each format, by each way in, streamed and not."""

import logging
from itertools import pairwise

import anthropic
import openai
import pytest

from foveal.connect.relay import RECOVERIES
from foveal.connect.rounds import GAVE_UP, ROUNDS
from foveal.context import Context
from foveal.context.session import Session
from tests.connect.harness import APIS, Agent, body_for, client_for, connected
from tests.support.provider import Call, Provider, Reply, Status, in_turn

RECALL = Call("recall", {"query": "value_a_7"})
READ_A, READ_B = Call("read", {"path": "a.py"}), Call("read", {"path": "b.py"})
SDK_ERRORS = (anthropic.APIError, openai.APIError)

each_api = pytest.mark.parametrize("api", APIS)
each_mode = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
each_way = pytest.mark.parametrize("way", ["wrap", "async", "proxy"])


def extends(provider):
    """Whether each request began with the whole of the one before, as the provider's cache sees it."""
    return all(after.usage.cached >= before.usage.input - 128 for before, after in pairwise(provider.log))


def long_task():
    return "Fix the build. " + " ".join(f"Rule {n} is to keep module m{n} as it is." for n in range(120))


@each_api
@each_mode
@each_way
def test_recalls_are_answered_out_of_sight_and_replayed(api, stream, way):
    script = in_turn(
        Reply(calls=[READ_A], reasoning="Read first."),
        Reply("Let me look.", [RECALL], reasoning="I need it again."),
        Reply(calls=[RECALL, RECALL], reasoning=""),
        Reply("Found it.", [READ_B], reasoning="Now b."),
        Reply("Done.", reasoning="All there."),
    )
    with Provider(script) as provider, connected(way, api, provider.url, Context(), stream=stream) as agent:
        agent.ask(long_task())
        seen = agent.step()
        last = agent.step()

    assert (seen.text, [call[1:] for call in seen.calls]) == ("Let me look.\n\nFound it.", [("read", {"path": "b.py"})])
    assert last.text == "Done."
    assert "recall" not in str(agent.history)
    results = provider.log[-1].request.results
    assert len(results) == 5
    assert all("value_a_7 = compute(57)" in result for result in results[:4])
    assert (provider.rejections, provider.dropped, len(provider.log)) == ([], [], 5)
    assert extends(provider)


@each_api
@each_mode
@pytest.mark.parametrize("calls", [[RECALL, READ_B], [READ_B, RECALL, READ_A]], ids=["first", "between"])
def test_a_recall_among_the_clients_calls_is_answered_with_them(api, stream, calls):
    script = in_turn(Reply(calls=[READ_A]), Reply(calls=calls, reasoning="Both."), Reply("Done.", reasoning="So."))
    with Provider(script) as provider, connected("wrap", api, provider.url, Context(), stream=stream) as agent:
        agent.ask(long_task())
        seen = agent.step()
        agent.step()
        agent.ask("Thanks.")

    assert [call[2] for call in seen.calls] == [call.arguments for call in calls if call is not RECALL]
    assert len(provider.log[-1].request.results) == 1 + len(calls)
    assert (provider.rejections, provider.dropped, len(provider.log)) == ([], [], 4)
    assert extends(provider)


@each_api
@each_mode
def test_usage_gives_the_last_window_all_the_output_and_each_round(api, stream):
    script = in_turn(Reply("Looking.", [RECALL]), "There is nothing.")
    with Provider(script) as provider, connected("wrap", api, provider.url, Context(), stream=stream) as agent:
        usage = agent.ask(long_task()).usage

    first, second = (exchange.usage for exchange in provider.log)
    prompt = "prompt_tokens" if api == "chat" else "input_tokens"
    fill = sum(usage.get(name, 0) for name in (prompt, "cache_read_input_tokens", "cache_creation_input_tokens"))
    written = "completion_tokens" if api == "chat" else "output_tokens"
    assert (fill, usage[written]) == (second.input, first.output + second.output)
    if (api, stream) != ("messages", True):  # That helper keeps only the fields that it knows.
        assert [each[written] for each in usage["iterations"]] == [first.output, second.output]


@each_api
@each_mode
def test_a_model_that_only_ever_recalls_is_stopped(api, stream):
    def script(request):
        return "Here." if "Go on." in str(request.items[-1]) else Reply(calls=[RECALL], reasoning="More.")

    with Provider(script) as provider, connected("proxy", api, provider.url, Context(), stream=stream) as agent:
        seen = agent.ask("Find it.")
        assert len(provider.log) == ROUNDS + 1
        assert provider.log[-1].request.body["tool_choice"] in ("none", {"type": "none"})
        assert agent.ask("Go on.").text == "Here."

    assert (seen.text, seen.calls) == (GAVE_UP, [])
    assert seen.stop in ("end_turn", "stop", "completed")
    assert provider.rejections == []


@each_mode
@pytest.mark.parametrize(("api", "stop"), [("messages", "max_tokens"), ("chat", "length")])
def test_a_recall_cut_off_by_the_output_limit_is_dropped(api, stop, stream):
    script = in_turn(Reply("I will", [RECALL], stop=stop), "Done.")
    with Provider(script) as provider, connected("wrap", api, provider.url, Context()) as agent:
        agent.stream = stream and api != "chat"  # That helper raises on any reply that is cut off.
        seen = agent.ask("Find it.")
        agent.ask("Go on.")

    assert (seen.text, seen.calls, seen.stop) == ("I will", [], stop)
    assert (provider.rejections, len(provider.log)) == ([], 2)


@each_api
@pytest.mark.parametrize(("way", "stream"), [("wrap", True), ("proxy", False)])
def test_a_window_smaller_than_the_budget_is_learnt_from_the_error(api, stream, way, caplog):
    def script(request):
        return Reply(calls=[Call("read", {"path": f"f{request.number}.py"})], reasoning="Next.")

    with (
        Provider(script, window=6_000) as provider,
        connected(way, api, provider.url, Context(), stream=stream) as agent,
    ):
        agent.ask("Read everything.")
        for _ in range(24):
            agent.step()

    assert [rejection.partition(":")[0] for rejection in provider.rejections] == ["window"]
    assert "too long" in caplog.text


@each_api
def test_recovery_from_overflow_is_bounded_and_ends_in_the_providers_error(api):
    script = in_turn(*(Reply(calls=[Call("read", {"path": f"f{n}.py"})]) for n in range(40)))
    with Provider(script) as provider, connected("wrap", api, provider.url, Context()) as agent:
        agent.ask("Read everything.")
        for _ in range(30):
            agent.step()
        provider.fail(*[Status(400, "Input is too long for requested model.")] * 20)
        with pytest.raises((anthropic.BadRequestError, openai.BadRequestError), match="too long for requested"):
            agent.step()

    assert 2 <= sum(each.status == 400 for each in provider.log) <= RECOVERIES + 1


@each_mode
@pytest.mark.parametrize("way", ["wrap", "proxy"])
def test_rejected_reasoning_is_removed_for_good_and_disclosed(stream, way, caplog):
    script = in_turn(Reply(calls=[READ_A], reasoning="Old."), Reply(calls=[READ_B], reasoning="New."))
    with Provider(script) as provider, connected(way, "messages", provider.url, Context(), stream=stream) as agent:
        agent.ask("Read a.py.", system="Be brief.")
        for _ in range(3):
            agent.step(system="Be thorough.")  # The client's own edit voids the reasoning so far.

    assert [each.status for each in provider.log] == [200, 400, 200, 200, 200]
    assert ["Old." in provider.log[-1].request.text, "New." in provider.log[-1].request.text] == [False, True]
    assert "rejected reasoning" in caplog.text


@each_mode
def test_a_recovery_is_named_in_a_response_header(stream):
    script = in_turn(Reply(calls=[READ_A], reasoning="Old."))
    with Provider(script) as provider, connected("proxy", "messages", provider.url, Context()) as agent:
        agent.ask("Read a.py.")
        body = body_for("messages", agent.history, system="An edit.", stream=stream)
        with agent.client.messages.with_streaming_response.create(**body) as raw:
            assert raw.headers["foveal-recovered"] == "reasoning"


@each_api
@each_mode
@pytest.mark.parametrize("method", ["curate", "record", "answer", "remember"])
def test_a_fault_in_foveal_does_not_end_the_run(api, stream, method, monkeypatch, caplog):
    def broken(*_, **__):
        raise RuntimeError("with the user's private words")

    def script(request):
        return Reply(calls=[RECALL]) if request.number == 0 and "recall" in request.tools else "Done."

    monkeypatch.setattr(Session, method, broken)
    with Provider(script) as provider, connected("wrap", api, provider.url, Context(), stream=stream) as agent:
        assert [agent.ask("Go.").text, agent.ask("Again.").text] == ["Done.", "Done."]

    assert provider.rejections == []
    assert any(record.levelno == logging.ERROR for record in caplog.records)
    assert "private" not in caplog.text


@each_api
@each_mode
def test_a_hidden_round_is_retried_when_the_provider_is_busy(api, stream):
    script = in_turn(Reply("Looking.", [RECALL]), "Done.")
    with Provider(script) as provider, connected("proxy", api, provider.url, Context(), stream=stream) as agent:
        provider.fail(None, Status(429), Status(529))
        assert agent.ask("Go.").text == "Looking.\n\nDone."


@each_api
@each_mode
@pytest.mark.parametrize("way", ["wrap", "proxy"])
def test_an_error_in_a_hidden_round_reaches_the_client_as_the_sdks_own(api, stream, way):
    script = in_turn(Reply("Looking.", [RECALL]))
    with Provider(script) as provider, connected(way, api, provider.url, Context(), stream=stream) as agent:
        provider.fail(None, Status(402, "No credit is left."))
        with pytest.raises(SDK_ERRORS, match="No credit is left"):
            agent.ask("Go.")


@each_api
def test_foveal_can_join_a_running_conversation(api):
    def script(request):
        return Reply(calls=[Call("read", {"path": f"f{request.number}.py"})], reasoning="Next.")

    with Provider(script) as provider:
        alone = Agent(client_for(api, provider.url), api)
        alone.ask("Read everything.")
        alone.step()
        with connected("wrap", api, provider.url, Context(4_000)) as agent:
            agent.history = alone.history
            for _ in range(12):
                agent.step()

    assert provider.rejections == []
    assert provider.log[-1].usage.input <= 4_000


@pytest.mark.parametrize(("api", "stream"), [("chat", True), ("responses", False), ("responses", True)])
def test_a_history_with_hidden_rounds_is_valid_without_foveal(api, stream):
    script = in_turn(Reply(calls=[RECALL], reasoning=""), Reply(calls=[RECALL, READ_A], reasoning=""), "Done.")
    with Provider(script) as provider:
        with connected("wrap", api, provider.url, Context(), stream=stream) as agent:
            agent.ask("Go.")
        assert Agent(client_for(api, provider.url), api, history=agent.history).step().text == "Done."

    assert str(agent.history).count("type='reasoning'") == (api == "responses")


@each_api
def test_a_client_may_compact_its_own_history(api):
    script = in_turn(Reply("Looking.", [RECALL]), "Done.")
    with Provider(script) as provider, connected("proxy", api, provider.url, Context()) as agent:
        agent.ask("Go.")
        agent.history[:] = []
        assert agent.ask("Summary: we went. Go on.").text == "Done."

    assert (provider.rejections, provider.log[-1].request.results) == ([], [])


@each_mode
def test_previous_response_id_goes_out_unchanged(stream):
    with Provider() as provider, connected("proxy", "responses", provider.url, Context(), stream=stream) as agent:
        agent.ask("Go on.", previous_response_id="resp_0")

    assert provider.log[0].request.tools == ["read"]
    assert provider.log[0].request.body["previous_response_id"] == "resp_0"


@each_mode
def test_previous_response_id_continues_from_the_last_hidden_round(stream):
    script = in_turn(Reply(calls=[RECALL]), Reply(calls=[RECALL, READ_A]), "Done.")
    with Provider(script) as provider, connected("wrap", "responses", provider.url, Context(), stream=stream) as agent:
        seen = agent.ask("Go.")
        agent.history[:] = agent.history[-1:]
        agent.step(previous_response_id=seen.response.id)

    sent = provider.log[-1].request
    assert sent.body["previous_response_id"] == provider.log[1].response["id"]
    assert {item["call_id"] for item in sent.items} == {item["call_id"] for item in provider.log[1].response["output"]}


@each_mode
def test_the_clients_cache_marker_follows_the_hidden_rounds(stream):
    marker = {"type": "ephemeral", "ttl": "1h"}
    task = [{"type": "text", "text": long_task(), "cache_control": marker}]
    script = in_turn(Reply(calls=[RECALL]), Reply(calls=[RECALL]), "Done.")
    with Provider(script) as provider, connected("wrap", "messages", provider.url, Context(), stream=stream) as agent:
        agent.ask(task)

    assert [after.usage.cached for after in provider.log[1:]] == [before.usage.input for before in provider.log[:-1]]
    *earlier, last = [block for item in provider.log[-1].request.items for block in item["content"]]
    assert (last["cache_control"], "cache_control" in str(earlier)) == (marker, False)
    assert task[0]["cache_control"] == marker


@each_api
@each_mode
def test_an_empty_last_round_is_not_replayed_as_an_empty_message(api, stream):
    script = in_turn(Reply("Let me look.", [RECALL]), Reply(), "Done.")
    with Provider(script) as provider, connected("wrap", api, provider.url, Context(), stream=stream) as agent:
        assert agent.ask("Go.").text.strip() == "Let me look."
        assert agent.ask("Go on.").text == "Done."

    replayed = [item for item in provider.log[-1].request.items if item.get("role") == "assistant"]
    assert all(item.get("content") or item.get("tool_calls") for item in replayed)
    assert (len(provider.log[-1].request.results), provider.rejections) == (1, [])
