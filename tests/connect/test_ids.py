"""Which headers prove that two requests are one conversation."""

import httpx2
import pytest

from foveal import Context
from foveal.connect.headers import ids_in
from tests.connect.harness import PATHS, body_for, connected, proxy_to
from tests.support.provider import Provider

CODEX = {"session-id": "s", "thread-id": "s", "x-client-request-id": "s"}
OPENCODE = {"x-opencode-session-id": "s", "x-session-id": "s", "x-session-affinity": "s"}


@pytest.mark.parametrize(
    ("headers", "ids"),
    [
        ({"x-claude-code-session-id": "s"}, ("s", "", "s")),
        ({"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"}, ("s", "a", "s/a")),
        (CODEX, ("s", "", "s")),
        ({**CODEX, "thread-id": "t", "x-openai-subagent": "collab_spawn"}, ("s", "t", "t/t")),
        (OPENCODE, ("s", "", "s")),
        ({**OPENCODE, "x-opencode-parent-session-id": "p"}, ("p", "s", "s/s")),
        ({"session-id": "pi", "x-client-request-id": "pi"}, ("pi", "", "pi")),
        ({"foveal-conversation": "c"}, ("c", "", "c")),
        (
            {"foveal-conversation": "c", "x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"},
            ("c", "a", "c/a"),
        ),
        ({"session-id": "a login"}, ("a login", "", "")),
        ({"x-claude-code-agent-id": "a"}, ("", "a", "")),
        ({"foveal-conversation": " ", "thread-id": "t", "x-session-id": "s", "x-session-affinity": "s"}, ("", "", "")),
        ({"x-api-key": "k", "x-gemini-api-privileged-user-id": "u"}, ("", "", "")),
    ],
)
def test_an_id_counts_only_if_it_names_one_conversation(headers, ids):
    assert ids_in(headers) == ids


@pytest.mark.parametrize("way", ["wrap", "async", "proxy"])
@pytest.mark.parametrize("api", ["messages", "chat", "responses", "gemini"])
def test_the_header_reaches_the_context_and_not_the_provider(way, api, monkeypatch):
    def session(*arguments, **options):
        names.append(options["conversation"])
        return real(*arguments, **options)

    names, real = [], Context.session
    monkeypatch.setattr(Context, "session", session)
    headers = {"headers" if api == "gemini" else "default_headers": {"Foveal-Conversation": "c1"}}
    with Provider() as provider, connected(way, api, provider.url, Context(), **headers) as agent:
        agent.ask("Go.")
    assert names == ["c1"]
    assert "foveal-conversation" not in provider.log[0].request.headers


@pytest.mark.parametrize("name", ["réunion".encode(), "réunion".encode("latin-1"), b"x" * 4_000])
def test_any_name_will_do(name, caplog):
    body, headers = body_for("chat", [{"role": "user", "content": "Go."}]), {"foveal-conversation": name}
    with Provider() as provider, proxy_to(provider.url) as proxy:
        assert httpx2.post(proxy.url + PATHS["chat"], json=body, headers=headers, trust_env=False).status_code == 200
    assert "recall" in provider.log[0].request.tools
    assert not caplog.records
