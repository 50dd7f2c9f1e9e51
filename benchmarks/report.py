"""Times `foveal report` as a user runs it, start-up included.

    python benchmarks/report.py CLAUDE_CODE_LOG... [--folder-mb 400]

The largest log is timed alone, and at ten times its size. A folder is then filled with copies of all
of them, each under ids of its own so that no call is passed over as a repeat.
"""

import argparse
import json
import lzma
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

_ID = re.compile(rb"\b(msg_|toolu_|[0-9a-f]{8}-(?=[0-9a-f]{4}-))")


def with_own_ids(log: bytes, copy: int) -> bytes:
    return _ID.sub(rb"\g<1>%dx" % copy, log)


def timed(*arguments: object, runs: int) -> tuple[float, float, float]:
    """Medians of wall seconds, CPU seconds and the peak megabytes of one process."""
    results = []
    for _ in range(runs):
        started = time.perf_counter()
        command = [sys.executable, "-m", "foveal", "report", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed")
        results.append((time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1_024))
    wall, cpu, memory = map(median, zip(*results, strict=True))
    return wall, cpu, memory


def unbroken(calls: int) -> bytes:
    """One history that is never compacted, which is the hardest case for staying linear."""
    messages = [{"role": "user", "content": "Audit every shard."}]
    for index in range(calls):
        call = {
            "id": f"c{index}",
            "function": {"name": "read", "arguments": json.dumps({"path": f"shard_{index}.log"})},
        }
        result = "\n".join(f"shard_{index} row {row} holds {index * row * 7919 % 10**7}" for row in range(20))
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return json.dumps({"model": "gpt-5", "messages": messages}).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--folder-mb", type=int, default=400)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    logs = [lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes() for path in args.logs]
    largest = max(logs, key=len)
    print(f"{'':28}{'MB':>7}{'wall s':>8}{'CPU s':>8}{'MB/s':>7}{'peak MB':>9}")

    def show(name: str, size: int, *arguments: object) -> None:
        wall, cpu, memory = timed(*arguments, runs=args.runs)
        print(f"{name:28}{size / 1e6:7.1f}{wall:8.2f}{cpu:8.2f}{size / 1e6 / wall:7.0f}{memory:9.0f}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        log, page, folder = Path(scratch, "log.jsonl"), Path(scratch, "page.html"), Path(scratch, "folder")
        log.write_bytes(largest)
        show("largest log", len(largest), log)
        show("  --json", len(largest), log, "--json")
        show("  --html", len(largest), log, "--html", page)
        show("  --find", len(largest), log, "--find", "error")
        show("ten of it in one file", log.write_bytes(b"".join(with_own_ids(largest, n) for n in range(10))), log)
        for calls in (500, 5_000):
            show(f"one history of {calls:,} calls", log.write_bytes(unbroken(calls)), log)
        folder.mkdir()
        size = copy = 0
        while size < args.folder_mb * 1e6:
            size += (folder / f"{copy}.jsonl").write_bytes(with_own_ids(logs[copy % len(logs)], copy))
            copy += 1
        show(f"a folder of {copy} logs", size, folder)


if __name__ == "__main__":
    main()
