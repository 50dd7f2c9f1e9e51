"""Search quality and speed, beside bm25s.

    python benchmarks/search.py DATA [quality] [small] [speed]

DATA holds tools-*.json.xz and memory-*.json.xz: `tools` or `notes`, and `queries` with their `gold` names. The
constants in foveal.search were chosen on the queries at even positions; those at odd positions are set aside.
"""

import argparse
import json
import lzma
import random
import re
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import mean, median, quantiles

from foveal.sources.memory import Memory
from foveal.sources.tools import ToolIndex

Search = Callable[[str, int], list[str]]


def baseline(data: dict) -> Search:
    import bm25s
    import Stemmer

    texts = data.get("notes") or {
        tool["name"]: " ".join(
            [
                re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", tool["name"]),
                tool["description"],
                *tool["inputSchema"].get("properties", {}),
            ]
        )
        for tool in data["tools"]
    }
    names, index = list(texts), bm25s.BM25()
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    index.index(bm25s.tokenize(list(texts.values()), **options), show_progress=False)

    def search(query: str, limit: int) -> list[str]:
        found = index.retrieve(bm25s.tokenize([query], **options), k=limit, show_progress=False)
        return [names[at] for at in found.documents[0]]

    return search


def ours(data: dict, semantic: bool, store: str | Path = ":memory:") -> Search:
    if "tools" in data:
        return ToolIndex(data["tools"], semantic=semantic).search
    memory = Memory(store, semantic=semantic)
    for key, text in data["notes"].items():
        memory.save(text, key)
    return lambda query, limit: [note.key for note in memory.search(query, limit)]


SYSTEMS = {"bm25s": baseline, "lexical": lambda data: ours(data, False), "semantic": lambda data: ours(data, True)}


def share(part: list[str], whole: list[str]) -> float:
    return len(set(part) & set(whole)) / len(set(whole))


def quality(sets: dict[str, dict]) -> None:
    for name, data in sets.items():
        for system, build in SYSTEMS.items():
            search, limit = build(data), 5 if "tools" in data else 10
            recalls = [share(search(case["query"], limit), case["gold"]) for case in data["queries"]]
            print(f"{name:<20}{system:<10}recall {mean(recalls):.3f}  set aside {mean(recalls[1::2]):.3f}", flush=True)


def small(sets: dict[str, dict]) -> None:
    """What the cutoff does in a small store: a query's gold items among 15 others, with room for 10 results."""
    for name, data in sets.items():
        for system, build in SYSTEMS.items():
            chance, recalls, precisions = random.Random(0), [], []
            items = data.get("notes") or {tool["name"]: tool for tool in data["tools"]}
            for case in data["queries"][1::2][:50]:
                names = sorted({*case["gold"], *chance.sample(sorted(items.keys() - {*case["gold"]}), 15)})
                store = {name: items[name] for name in names}
                search = build({"notes": store} if "notes" in data else {"tools": list(store.values())})
                recalls.append(share(found := search(case["query"], 10), case["gold"]))
                precisions.append(share(case["gold"], found) if found else 0)
            print(f"{name:<20}{system:<10}recall {mean(recalls):.2f}  precision {mean(precisions):.2f}", flush=True)


def speed(sets: dict[str, dict]) -> None:
    """Real tools are repeated under new names, and notes are spliced from the halves of two real ones."""
    chance = random.Random(0)
    tools = [tool for data in sets.values() for tool in data.get("tools", [])]
    notes = [note.split() for data in sets.values() for note in data.get("notes", {}).values()]
    catalogue = {"tools": [{**(tool := chance.choice(tools)), "name": f"{tool['name']}_{n}"} for n in range(5_000)]}
    pairs = (chance.sample(notes, 2) for _ in range(100_000))
    store = {"notes": {str(n): " ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for n, (a, b) in enumerate(pairs)}}
    queries = {
        kind: [case["query"] for data in sets.values() if kind in data for case in data["queries"][1::2]]
        for kind in ("tools", "notes")
    }
    for system, build in SYSTEMS.items():
        timed(f"5,000 tools, {system}", build, catalogue, queries["tools"])
    timed("100,000 notes, bm25s", baseline, store, queries["notes"])
    with tempfile.TemporaryDirectory() as folder:
        timed("100,000 notes, lexical", lambda data: ours(data, False, Path(folder, "m.db")), store, queries["notes"])
    fewer = {"notes": dict(list(store["notes"].items())[:5_000])}
    timed("5,000 notes, semantic", SYSTEMS["semantic"], fewer, queries["notes"])


def timed(title: str, build: Callable[[dict], Search], data: dict, queries: list[str]) -> None:
    """CPU time, which other work on the machine disturbs least."""
    marks = [time.process_time()]
    search = build(data)
    marks.append(time.process_time())
    for query in queries:
        search(query, 10)
        marks.append(time.process_time())
    loading, first, *rest = (after - before for before, after in pairwise(marks))
    print(
        f"{title:<26}load {loading:.2f} s  first search {first:.2f} s  "
        f"median {1000 * median(rest):.2f} ms  95th percentile {1000 * quantiles(rest, n=20)[-1]:.2f} ms",
        flush=True,
    )


def main() -> None:
    parts = {part.__name__: part for part in (quality, small, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    args = parser.parse_args()
    paths = sorted([*args.data.glob("tools-*.json.xz"), *args.data.glob("memory-*.json.xz")])
    sets = {path.name.split(".")[0]: json.loads(lzma.decompress(path.read_bytes())) for path in paths}
    for name in args.parts or parts:
        parts[name](sets)


if __name__ == "__main__":
    main()
