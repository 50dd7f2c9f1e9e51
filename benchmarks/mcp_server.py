"""`foveal mcp` as a real client meets it over stdio, beside the MCP project's reference memory server.

The peer is npm's @modelcontextprotocol/server-memory: name its dist/index.js with --memory-server.
Notes and rows are generated from a fixed seed. Times are in milliseconds; those of repeated calls are medians.
"""

import json
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.run import Run, skip
from foveal.meter.sizes import count_tool
from foveal.meter.tokens import count_text
from foveal.sources.artifacts import Artifacts
from foveal.sources.base import Caller
from foveal.sources.memory import Memory

Calls = dict[str, list[tuple[str, dict]]]
REPEATS = 21


async def measure(title: str, command: StdioServerParameters, calls: Calls) -> None:
    started = time.perf_counter()
    async with Client(command, mode="legacy") as client:
        await client.list_tools()
        figures = {"start": time.perf_counter() - started}
        for name, repeats in calls.items():
            times = []
            for tool, arguments in repeats:
                started = time.perf_counter()
                result = await client.call_tool(tool, arguments)
                times.append(time.perf_counter() - started)
                assert not result.is_error, result.content
            figures.setdefault("first call", times[0])
            figures[name] = median(times)
    print(f"{title:28}", ", ".join(f"{name} {seconds * 1000:,.1f}" for name, seconds in figures.items()))


def foveal(home: Path, *flags: str) -> StdioServerParameters:
    environment = {"HOME": str(home), "FOVEAL_SEMANTIC": "0"}
    return StdioServerParameters(command=sys.executable, args=["-m", "foveal", "mcp", *flags], env=environment)


async def notes(home: Path, count: int, peer: Path | None) -> None:
    rng = random.Random(count)
    texts = [" ".join(f"word{rng.randrange(20_000)}x" for _ in range(12)) for _ in range(count + REPEATS)]
    stored, fresh = texts[:count], texts[count:]
    queries = [{"query": rng.choice(stored).split()[0]} for _ in range(REPEATS)]
    with Memory(home / f"{count}.db", semantic=False) as memory:
        for number, text in enumerate(stored):
            memory.save(text, f"note-{number}")
    calls = {
        "search": [("load_memory", query) for query in queries],
        "save": [("save_memory", {"key": text[:30], "text": text, "about": "project"}) for text in fresh],
    }
    await measure(f"foveal, {count:,} notes", foveal(home, "--memory", str(home / f"{count}.db")), calls)
    if not peer:
        return

    def entity(text: str) -> dict:
        return {"name": text[:30], "entityType": "note", "observations": [text]}

    (file := home / "peer.jsonl").write_text("\n".join(json.dumps({"type": "entity"} | entity(t)) for t in stored))
    environment = {"HOME": str(home), "MEMORY_FILE_PATH": str(file)}
    calls = {
        "search": [("search_nodes", query) for query in queries],
        "save": [("create_entities", {"entities": [entity(text)]}) for text in fresh],
    }
    command = StdioServerParameters(command="node", args=[str(peer)], env=environment)
    await measure(f"reference, {count:,} notes", command, calls)


async def table(home: Path, count: int) -> None:
    rng = random.Random(count)
    rows = (
        f'{n},"Customer {rng.randrange(5_000)}, Ltd",2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02},'
        f"{rng.choice(['north', 'south', 'east', 'west'])},{rng.randrange(1, 10**6) / 100:.2f}"
        for n in range(1, count + 1)
    )
    (file := home / "orders.csv").write_text("\n".join(["order,customer,placed,region,amount", *rows]))

    def ask(**query: object) -> tuple[str, dict]:
        return "read_artifact", {"name": file.name, **query}

    calls = {
        "row": [ask(first=n, last=n) for n in rng.sample(range(1, count + 1), REPEATS)],
        "match": [ask(match=f"customer {n}7,") for n in range(5)],
        "statistics": [ask(stats="amount", first=n) for n in range(1, 6)],
    }
    await measure(f"foveal, {count:,} rows", foveal(home, "--no-memory", "--artifact", str(file)), calls)
    artifacts = Artifacts(file)
    view, tool = count_text(artifacts.brief("", Caller()).text), count_tool(artifacts.tools()[0].definition)
    print(f"{'':28} tokens: file {count_text(file.read_text()):,}, in view {view}, tool definition {tool}")


def main(run: Run) -> None:
    peer = run.memory_server
    if peer and not (peer.is_file() and shutil.which("node")):
        peer = None
        skip("the reference server", f"it needs node and {run.memory_server}")
    with tempfile.TemporaryDirectory() as home:
        for count in (100,) if run.quick else (100, 10_000):
            anyio.run(notes, Path(home), count, peer)
        for count in (100,) if run.quick else (100, 180_000):
            anyio.run(table, Path(home), count)


if __name__ == "__main__":
    main(Run.from_arguments())
