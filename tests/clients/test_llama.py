"""A conversation longer than the window of a real server, with a real model, its own cache and a strict template."""

from itertools import pairwise
from pathlib import Path

import anthropic
import openai
import pytest

from tests.clients.programs import KEY, serving
from tests.clients.task import calls_in, stored_traces
from tests.support.llama import llama_server

WINDOW, TURNS, REPLY = 768, 18, 4


@pytest.fixture(scope="module")
def server():
    with llama_server(WINDOW, Path(__file__).with_name("alternating.jinja")) as url:
        yield url


def ask(api, url, history):
    if api == "messages":
        with anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0) as client:
            return client.messages.create(model="local", max_tokens=REPLY, messages=history).content[0].text
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:
        if api == "responses":
            return client.responses.create(
                model="local", max_output_tokens=REPLY, input=history, temperature=0
            ).output_text
        reply = client.chat.completions.create(model="local", max_tokens=REPLY, messages=history, temperature=0)
        return reply.choices[0].message.content


def converse(api, url):
    history = []
    for turn in range(TURNS):
        note = f"Day {turn}: the ferry left pier {turn % 5} with {turn * 7 + 3} passengers and some bicycles."
        history.append({"role": "user", "content": f"{note} The sea was calm and the crossing short. Sum that up."})
        reply = {"role": "assistant", "content": ask(api, url, history)}
        history.append(reply | {"type": "message"} if api == "responses" else reply)
    return history


def test_the_template_refuses_two_user_messages_in_a_row(server):
    with pytest.raises(openai.APIStatusError, match="must alternate"):
        ask("chat", server, [{"role": "user", "content": "Hello."}] * 2)


def test_the_server_answers_a_hosted_models_name_with_its_own(server):
    """That is how Foveal knows not to ask it for summaries by default."""
    said = [{"role": "user", "content": "Hello."}]
    with (
        anthropic.Anthropic(base_url=server, api_key=KEY) as one,
        openai.OpenAI(base_url=f"{server}/v1", api_key=KEY) as other,
    ):
        replies = [
            one.messages.create(model="claude-opus-5-6", max_tokens=1, messages=said),
            other.chat.completions.create(model="gpt-5.5", max_tokens=1, messages=said),
            other.responses.create(model="gpt-5.5", max_output_tokens=1, input=said),
        ]
    assert all(reply.model.endswith(".gguf") for reply in replies)


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
def test_a_conversation_outgrows_the_window_and_keeps_the_cache(server, api, tmp_path):
    with serving(server, f"--window={WINDOW}", f"--traces={tmp_path}") as proxy:
        history = converse(api, proxy)
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="exceeds the available context"):
        ask(api, server, history[:-1])
    calls = calls_in(stored_traces(tmp_path))
    assert [call.error for call in calls] == [""] * TURNS
    assert any(call.cut for call in calls)
    for before, call in pairwise(calls):
        assert call.cut or call.usage.cache_read >= before.usage.input - 1
