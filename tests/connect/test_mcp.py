import sys

import anyio
from mcp import Client, StdioServerParameters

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
            assert "no tool" in await text(client, "fly", failed=True)
            await text(client, "save_memory", key="editor", text="Ana's editor is Helix", about="user")
        async with Client(command, mode="legacy") as client:  # Another process, and the older handshake.
            assert "Helix" in await text(client, "load_memory", query="which editor?")
            briefing = await text(client, "get_briefing", task="set up the editor")
            assert all(part in briefing for part in ("Helix", "ship: Release a build", "sales.csv: 2 rows"))

    anyio.run(drive)
