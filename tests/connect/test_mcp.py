import json
import subprocess
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters, types

from tests.support.trees import plant

FILES = {
    "skills/ship/SKILL.md": "---\nname: ship\ndescription: Release a build\n---\nTag it first.",
    "docs/refunds.md": "Refunds take nine days.",
    "sales.csv": "item,price\npen,2\nink,5\n",
}


def test_a_real_client_drives_the_command(tmp_path):
    home = plant(tmp_path, FILES)
    words = "-m foveal mcp --scope ana --skills ~/skills --knowledge docs --artifact sales.csv".split()  # noqa: SIM905
    environment = {"HOME": str(home), "FOVEAL_SEMANTIC": "0"}
    command = StdioServerParameters(command=sys.executable, args=words, env=environment, cwd=home)

    async def text(client, tool, failed=False, **arguments):
        result = await client.call_tool(tool, arguments)
        assert result.is_error == failed
        return result.content[0].text

    async def drive():
        async with Client(command) as client:
            listed = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert listed["load_skill"].input_schema["required"] == ["name"]
            assert "get_briefing" in client.instructions
            assert await text(client, "load_skill", name="ship") == "Tag it first."
            assert "nine days" in await text(client, "search_knowledge", query="refund")
            assert "sum 7" in await text(client, "read_artifact", name="sales.csv", stats="price")
            assert "from 1 to 2" in await text(client, "read_artifact", failed=True, name="sales.csv", first=9)
            assert {name for name, tool in listed.items() if not tool.annotations.read_only_hint} == {"save_memory"}
            assert all(tool.annotations.open_world_hint is False for tool in listed.values())
            await text(client, "save_memory", key="editor", text="Ana's editor is Helix", about="user")
        async with Client(command, mode="legacy") as client:  # Another process, and the older handshake.
            assert "Helix" in await text(client, "load_memory", query="which editor?")
            briefing = await text(client, "get_briefing", task="set up the editor")
            assert all(part in briefing for part in ("Helix", "ship: Release a build", "sales.csv: 2 rows"))

    anyio.run(drive)


SERVER = """
from types import SimpleNamespace
from foveal.connect.mcp import serve_stdio
from foveal.sources.base import Briefing, OwnTool
from foveal.wire.model import Tool

runs = {"empty": lambda *_: "", "torn": lambda *_: "a\\udcff", "faulty": lambda *_: {}["private"]}
runs["noisy"] = lambda *_: print("noise", flush=True) or "done"
tools = [OwnTool(Tool(name, "", {"type": "object"}), run) for name, run in runs.items()]
serve_stdio([SimpleNamespace(tools=lambda: tools, brief=lambda *_: Briefing(""))])
"""


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Raw JSON-RPC, so that any stray line on standard output fails to parse."""
    home, pipe = tmp_path_factory.mktemp("home"), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", SERVER], stdin=pipe, stdout=pipe, env={"HOME": str(home)}) as process:

        def request(method, params):
            process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode())
            process.stdin.write(b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        client = {"name": "test", "version": "1"}
        request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        process.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        yield lambda **params: request("tools/call", params)
        assert process.communicate(timeout=30)[0] == b""


@pytest.mark.parametrize(("name", "code"), [("fly", types.INVALID_PARAMS), ("faulty", types.INTERNAL_ERROR)])
def test_what_a_model_cannot_correct_is_a_protocol_error(ask, name, code):
    error = ask(name=name)["error"]
    assert error["code"] == code
    assert name in error["message"]
    assert "private" not in error["message"]


@pytest.mark.parametrize("given", [{}, {"arguments": None}, {"arguments": {"task": None}}, {"arguments": {"task": []}}])
def test_wrong_arguments_are_a_tool_error(ask, given):
    result = ask(name="get_briefing", **given)["result"]
    assert result["isError"]
    assert "task" in result["content"][0]["text"]


@pytest.mark.parametrize(("name", "text"), [("empty", "[empty]"), ("noisy", "done"), ("torn", "a\ufffd")])
def test_any_result_arrives_as_usable_text(ask, name, text):
    assert ask(name=name)["result"]["content"] == [{"type": "text", "text": text}]
