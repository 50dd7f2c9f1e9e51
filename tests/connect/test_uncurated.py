"""A call to a model that goes out as it came is said at once, with the reason."""

import subprocess
import sys

import httpx2
import pytest

from foveal.connect.reporter import Notices, RelaySetup
from foveal.context import Context
from tests.connect.harness import PATHS, body_for, proxy_to
from tests.support.provider import Provider

ASK = [{"role": "user", "content": "Go."}]


def broken(turn):
    raise ZeroDivisionError


def said(caplog, path, body, context=None, **headers):
    calls = []
    with (
        Provider() as provider,
        proxy_to(provider.url, RelaySetup(context or Context(), listeners=[calls.append])) as proxy,
    ):
        for _ in range(2):
            httpx2.post(proxy.url + path, json=body, headers=headers, trust_env=False)
    return [record.getMessage() for record in caplog.records if record.name == "foveal.uncurated"], calls


@pytest.mark.parametrize(
    ("path", "body", "reason"),
    [
        ("/v1/completions?key=private", {"prompt": "Go."}, "route or format of POST /v1/completions."),
        ("/api/chat", {"messages": ASK}, "route or format of POST /api/chat."),
        (PATHS["responses"], body_for("responses", ASK, previous_response_id="r1"), "provider keeps its history"),
        (PATHS["responses"], body_for("responses", ASK, background=True), "runs in the background"),
        (PATHS["chat"], body_for("chat", "Go."), "malformed"),
    ],
)
def test_each_reason_is_said_once_and_traced(caplog, path, body, reason):
    (message,), calls = said(caplog, path, body)
    assert reason in message
    assert len(calls) == 2 * (path in PATHS.values())
    assert all(reason in call.uncurated for call in calls)


def test_a_fault_is_said(caplog, monkeypatch):
    monkeypatch.setattr("foveal.context.conversation.RequestReader.read", lambda *_: broken(None))
    (message,), _ = said(caplog, PATHS["chat"], body_for("chat", ASK))
    assert "Foveal had a fault" in message


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        (PATHS["messages"], {}),
        (PATHS["messages"], {"Foveal-Bypass": "1"}),
        ("/v1/messages/count_tokens", {}),
        ("/v1/embeddings", {}),
        ("/v1/threads/t1/messages", {}),
        ("/api/event_logging/batch", {}),
    ],
)
def test_nothing_is_said_of_other_requests(caplog, path, headers):
    assert said(caplog, path, body_for("messages", ASK), **headers)[0] == []


def test_reasons_take_bounded_room():
    notices = Notices()
    for number in range(1_000):
        notices.say(f"route {number}")
    assert (len(notices.counts()), sum(notices.counts().values())) == (33, 1_000)


def test_it_is_said_while_the_command_still_runs(tmp_path):
    agent = """
import os, sys, httpx2
httpx2.post(os.environ["OPENAI_BASE_URL"] + "/completions", json={"prompt": "Go."}, trust_env=False)
sys.stdin.read()
"""
    with Provider() as provider:
        words = [sys.executable, "-m", "foveal", "serve", "--upstream", provider.url, "--", sys.executable, "-c", agent]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, env={"HOME": str(tmp_path)}, cwd=tmp_path, **pipes) as process:
            assert "/v1/completions" in next(line for line in process.stderr if "uncurated" in line)
            assert process.poll() is None
            process.communicate()
