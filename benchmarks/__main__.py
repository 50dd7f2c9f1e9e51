"""Runs the benchmarks one after another, each in a process and a home folder of its own."""

import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks.run import parser, skip

BENCHMARKS = {
    "prepare": "the library, on short and long histories, beside other context managers",
    "history": "time and memory along one conversation of 5,000 calls",
    "wrap": "what `wrap` adds to an SDK's call",
    "proxy": "what the proxy adds to a call, beside Headroom's",
    "start": "what `foveal init` adds to an agent's start",
    "streams": "the proxy's memory with 200 streams open",
    "conversations": "the proxy's memory over 10,000 conversations",
    "report": "`foveal report`, from one small log to a folder of 400 MB",
    "replay": "`foveal replay`: its time, and the bill by the engine and from sizes",
    "search": "search quality and speed, beside bm25s",
    "mcp": "`foveal mcp`, beside the reference memory server",
    "logs": "reading logs, beside json.loads",
    "counting": "token counts against what providers billed",
    "storage": "`prepare` on each store",
    "tracing": "what tracing adds to a call",
}
NEEDS = {"wrap": ["anthropic", "openai"], "search": ["bm25s"], "mcp": ["mcp"], "storage": ["psycopg", "pytest"]}
INHERITED = ("PATH", "PYTHONPATH", "TIKTOKEN_CACHE_DIR", "HF_HOME", "HF_ENDPOINT", "SSL_CERT_FILE")
"""No key, base URL or setting of the user's reaches a benchmark."""


def command(name: str, data: Path, quick: bool, flags: list[str]) -> list[str]:
    if name == "search":
        return ["benchmarks.search", str(data / "retrieval"), *(["small"] if quick else [])]
    return [f"benchmarks.{'mcp_server' if name == 'mcp' else name}", str(data), *flags]


def succeeds(words: list[str]) -> bool:
    environment = {"HF_HOME": str(Path.home() / ".cache/huggingface")}  # The search model is downloaded only once.
    environment |= {name: os.environ[name] for name in INHERITED if name in os.environ}
    with tempfile.TemporaryDirectory() as home:
        return not subprocess.run([sys.executable, "-u", "-m", *words], env=environment | {"HOME": home}).returncode


def main() -> None:
    listing = "\n".join(f"  {name:15}{summary}" for name, summary in BENCHMARKS.items())
    options = parser(prog="python -m benchmarks", description=__doc__, epilog=f"benchmarks:\n{listing}")
    options.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    args = options.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in BENCHMARKS]:
        options.error(f"{unknown[0]!r} is not one of {', '.join(BENCHMARKS)}")
    if not args.data.is_dir():
        options.error(f"{args.data} is not a folder")
    given = {"every": args.every, "headroom": args.headroom, "memory-server": args.memory_server}
    flags = [f"--{flag}={value}" for flag, value in given.items() if value]
    flags += [f"--peer={peer}" for peer in args.peers] + ["--quick"] * args.quick
    failed = []
    for name in args.names or BENCHMARKS:
        print(f"\n# {name}: {BENCHMARKS[name]}", flush=True)
        if absent := [package for package in NEEDS.get(name, ()) if not find_spec(package)]:
            skip(name, f"it needs {' and '.join(absent)}")
            continue
        began = time.perf_counter()
        if not succeeds(command(name, args.data, args.quick, flags)):
            failed.append(name)
        print(f"({time.perf_counter() - began:.0f} s, at a load of {os.getloadavg()[0]:.1f})", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
