import argparse
from concurrent.futures import ThreadPoolExecutor

import pytest

from foveal.agent.endpoint import Endpoint, EndpointError, SpendingLimitError
from foveal.cli import endpoint as flags
from foveal.cli.settings import load
from foveal.errors import InputError
from tests.support.provider import Provider, Reset, Status, in_turn


def test_a_prompt_gets_its_text_and_threads_share_one_tally(connect, api):
    provider, endpoint = connect(lambda request: request.text.split()[-1].upper(), api)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(endpoint, [f"say w{n}" for n in range(24)])) == [f"W{n}" for n in range(24)]
    assert endpoint.tally.calls == 24
    assert endpoint.tally.usage.input == sum(each.usage.input for each in provider.log)
    assert endpoint.tally.cost > 0


def test_half_a_surrogate_pair_does_not_spoil_a_reply(connect, api):
    assert connect(in_turn("Done \ud83d"), api)[1]("Hello") == "Done \ufffd"


def test_passing_faults_are_retried_a_bounded_number_of_times(connect):
    provider, endpoint = connect(in_turn("Hi"), retries=2)
    provider.fail(Status(429), Status(503))
    assert endpoint("Hello") == "Hi"
    provider.fail(*[Status(500, "Broken.")] * 4)
    with pytest.raises(EndpointError, match="answered 500: Broken"):
        endpoint("Hello")
    assert (len(provider.log), endpoint.tally.calls) == (6, 1)


@pytest.mark.parametrize(("fault", "message"), [(Status(401, "Bad key."), "401: Bad key"), (Reset(), "No response")])
def test_other_faults_fail_at_once(connect, fault, message):
    provider, endpoint = connect(in_turn("Hi"))
    provider.fail(fault)
    with pytest.raises(EndpointError, match=message):
        endpoint("Hello")
    assert len(provider.log) == 1


def test_a_redirect_does_not_carry_the_key_elsewhere(connect):
    provider, endpoint = connect(in_turn("Hi"))
    with Provider() as elsewhere:
        provider.fail(Status(307, headers={"location": f"{elsewhere.url}/v1/chat/completions"}))
        with pytest.raises(EndpointError, match="307"):
            endpoint("Hello")
        assert not elsewhere.log


def test_a_limit_covers_branches_and_stops_calls(connect):
    provider, endpoint = connect(in_turn("Hi"), max_cost=1e-9)
    branch = endpoint.branch()
    branch("Hello")
    assert endpoint.tally == branch.tally
    with pytest.raises(SpendingLimitError):
        endpoint.branch()("Hello")
    assert len(provider.log) == 1


def test_a_limit_that_cannot_be_kept_is_refused():
    with Provider() as provider, pytest.raises(InputError, match="price of 'home-made' is unknown"):
        Endpoint(provider.url, "chat", "home-made", max_cost=1)


def from_flags(*words):
    parser = argparse.ArgumentParser()
    flags.add_arguments(parser)
    return flags.from_settings(load(parser.parse_args(words)))


@pytest.mark.parametrize(
    ("tail", "model", "path", "key"),
    [
        ("", "claude-x", "/v1/messages", "for-anthropic"),
        ("/v1/", "local", "/v1/chat/completions", "Bearer for-openai"),
        ("/v1/responses", "claude-x", "/v1/responses", "Bearer for-openai"),
    ],
)
def test_flags_choose_the_api_and_send_only_its_key(monkeypatch, tail, model, path, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for-anthropic")
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    with Provider() as provider, from_flags("--url", provider.url + tail, "--model", model) as endpoint:
        endpoint("Hello")
    request = provider.log[0].request
    assert request.path == path
    assert [value for value in request.headers.values() if "for-" in value] == [key]


@pytest.mark.parametrize(("words", "cause"), [([], "--model"), (["--model", "m", "--url", "no-scheme"], "http://")])
def test_wrong_flags_are_named(words, cause):
    with pytest.raises(InputError, match=cause):
        from_flags(*words)
