"""Times `foveal report` as a user runs it, start-up included.

The smallest and the largest Claude Code log are timed alone, and the largest at ten times its size. A folder is then
filled with copies of them all, each under ids of its own so that no call is passed over as a repeat. If `ccusage` is on
the PATH (`npm install ccusage@18`), it reads the same folder.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.run import Run, skip
from benchmarks.timing import time_command
from foveal.logs.files import LogFile

_ID = re.compile(rb"\b(msg_|toolu_|[0-9a-f]{8}-(?=[0-9a-f]{4}-))")


def with_own_ids(log: bytes, copy: int) -> bytes:
    return _ID.sub(rb"\g<1>%dx" % copy, log)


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


def plain(path: Path) -> bytes:
    """Decompressed, so that decompression is not timed."""
    return b"".join(line + b"\n" for line in LogFile(path))


def main(run: Run) -> None:
    logs = sorted(map(plain, run.files("logs/claude-code*")), key=len)
    print(f"{'':28}{'MB':>7}{'wall s':>8}{'CPU s':>8}{'MB/s':>7}{'peak MB':>9}")

    def show(name: str, size: int, *arguments: object) -> float:
        return timed(name, size, [sys.executable, "-m", "foveal", "report", *arguments])

    def timed(name: str, size: int, command: list[object]) -> float:
        wall, cpu, memory = time_command(command, 1 if run.quick else 3)
        print(f"{name:28}{size / 1e6:7.1f}{wall:8.2f}{cpu:8.2f}{size / 1e6 / wall:7.0f}{memory:9.0f}")
        return wall

    with tempfile.TemporaryDirectory() as scratch:
        log, folder, largest = Path(scratch, "log.jsonl"), Path(scratch, "projects/folder"), logs[-1]
        show("smallest log", log.write_bytes(logs[0]), log)
        show("largest log", log.write_bytes(largest), log)
        if not run.quick:
            for flags in (["--json"], ["--html", "page.html"], ["--find", "error"]):
                show(f"  {flags[0]}", len(largest), log, *flags)
            show("ten of it in one file", log.write_bytes(b"".join(with_own_ids(largest, n) for n in range(10))), log)
            for calls in (500, 5_000):
                show(f"one history of {calls:,} calls", log.write_bytes(unbroken(calls)), log)
        folder.mkdir(parents=True)
        size = copy = 0
        while size < (5e6 if run.quick else 400e6):
            size += (folder / f"{copy}.jsonl").write_bytes(with_own_ids(logs[copy % len(logs)], copy))
            copy += 1
        ours = show(f"a folder of {copy} logs", size, folder)
        if not (ccusage := shutil.which("ccusage")):
            skip("ccusage", "it is not on the PATH")
            return
        command = ["/usr/bin/env", f"PATH={os.environ['PATH']}", f"CLAUDE_CONFIG_DIR={scratch}", ccusage, "--offline"]
        theirs = timed("  ccusage --offline", size, command)
        print(f"foveal report is {theirs / ours:.2f} times as fast.")


if __name__ == "__main__":
    main(Run.from_arguments())
