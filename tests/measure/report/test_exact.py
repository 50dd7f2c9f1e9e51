"""Exact counting, against a loopback endpoint whose tokenizer is known, and against a real llama-server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest

from foveal.cli import main
from foveal.errors import FovealError
from foveal.measure.report.build import Options, build_report
from foveal.measure.report.exact import counter, request_of
from foveal.wire.formats import read_request, violations, write_request
from foveal.wire.model import Call, Result, Text, Tool
from tests.support.diary import Diary, lines
from tests.support.llama import llama_server

TOOLS = (Tool("read", "one two three", {"type": "object"}), Tool("grep", "one two three four five", {"type": "object"}))
TOOL_PREAMBLE = 100


def words(request):
    """One token for each word and for each call, and a preamble when there are tools."""
    parts = [part for message in (*request.system, *request.messages) for part in message.parts]
    text = sum(len(part.text.split()) for part in parts if isinstance(part, Text | Result))
    tools = sum(len(tool.description.split()) for tool in request.tools) + TOOL_PREAMBLE * bool(request.tools)
    return text + tools + sum(isinstance(part, Call) for part in parts)


class Counting(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, self.headers.get("x-api-key") or self.headers.get("authorization")))
        api = {"/v1/messages/count_tokens": "messages", "/v1/responses/input_tokens": "responses"}.get(self.path)
        if self.path == "/apply-template":
            answer = {"prompt": "word " * words(read_request(body, "chat"))}
        elif self.path == "/tokenize":
            answer = {"tokens": body["content"].split()}
        elif api and not violations(request := read_request(body, api)):
            answer = {"input_tokens": words(request)}
        else:
            answer = {"error": "refused"}
        self.send_response(400 if "error" in answer else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Counting) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def conversation(**habits):
    diary = Diary(TOOLS, "Be very brief.", **habits).say("<user_instructions> use only tabs").say("Find it.")
    return diary.use("read", "a b c d e f").reply("Not there yet.").say("Try again.").use("grep", "x y").reply("Found.")


@pytest.mark.parametrize(("service", "key"), [("anthropic", "made-up"), ("openai", "Bearer made-up"), ("llama", None)])
def test_buckets_and_marginal_costs_are_exact(server, service, key):
    with counter(service, server.url, "made-up" if key else "") as count:
        report = build_report("log", [conversation(billed=False).recording()], Options(count=count))
    last = report.calls[-1]
    expected = {"system": 3, "instructions": 4, "tools": 108, "user": 4, "assistant": 3, "arguments": 2, "results": 8}
    assert {bucket: tokens for bucket, tokens in last.buckets.items() if tokens} == expected
    assert (last.results_by_tool, last.input_tokens) == ({"read": 6, "grep": 2}, 132)
    assert [call.buckets_exact for call in report.calls] == [False, False, False, True]
    assert {row.tool: row.definition_tokens for row in report.tools if row.definition_exact} == {"read": 3, "grep": 5}
    assert {sent for _, sent in server.seen} == {key}


def test_exact_buckets_still_reconcile_to_the_bill():
    diary = conversation(hidden=5_000)
    report = build_report("log", [diary.recording()], Options(count=words, count_all=True))
    assert [sum(call.buckets.values()) for call in report.calls] == [call.usage.input for call in diary.calls]
    assert report.calls[-1].buckets["unlogged"] == diary.calls[-1].usage.input - 132
    assert all(call.buckets_exact for call in report.calls)


def test_a_count_above_the_bill_is_not_called_exact():
    report = build_report("log", [conversation().recording()], Options(count=lambda request: 9 * words(request)))
    assert not any(call.buckets_exact for call in report.calls)
    assert any("counted 1,188 tokens for call 4" in note for note in report.notes)


def test_a_refusal_names_the_address_and_the_answer(server):
    with (
        counter("anthropic", f"{server.url}/wrong") as count,
        pytest.raises(FovealError, match=r"/wrong/.*400.*refused"),
    ):
        build_report("log", [conversation().recording()], Options(count=count))


def test_the_command_takes_its_key_from_the_environment(server, monkeypatch, capsys):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    assert main(["report", "--example", "--count", "anthropic", "--count-url", server.url]) == 0
    assert "Each tool adds" in capsys.readouterr().out
    assert set(server.seen) == {("/v1/messages/count_tokens", "made-up")}


def test_a_real_llama_server_bills_what_the_buckets_add_up_to():
    diary = Diary(None, "Be brief.", billed=False).say(lines(3)).reply(lines(2, "said")).say("And?").reply("No more.")
    recording = diary.recording()
    body = write_request(request_of(recording, recording.calls[-1]), "chat") | {"max_tokens": 1}
    with llama_server() as url, counter("llama", url) as count:
        last = build_report("log", [recording], Options(count=count)).calls[-1]
        billed = httpx2.post(f"{url}/v1/chat/completions", json=body, timeout=120, trust_env=False).json()["usage"]
    assert last.buckets_exact
    assert sum(last.buckets.values()) == last.input_tokens == billed["prompt_tokens"]
    assert last.buckets["user"] > last.buckets["assistant"] > 0
