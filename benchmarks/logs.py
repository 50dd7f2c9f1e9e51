"""How fast logs are read, and whether time and memory stay linear."""

import json
import tempfile
import tracemalloc
from collections import defaultdict
from pathlib import Path

from benchmarks.run import Run
from benchmarks.timing import time_call
from foveal.logs.files import LogFile
from foveal.logs.read import read_log
from foveal.measure.hindsight import hindsight


def seconds(work):
    """CPU time, the best of three."""
    return min(time_call(work).cpu for _ in range(3))


def unpack(path, folder):
    """A plain copy, so that decompression is not timed."""
    copy = folder / f"{len(list(folder.iterdir()))}.jsonl"
    copy.write_bytes(b"\n".join(LogFile(path)))
    return copy


def throughput(name, paths):
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    reading = seconds(lambda: [len(read_log(path)) for path in paths])
    parsing = seconds(lambda: [len(list(map(json.loads, LogFile(path)))) for path in paths])
    recordings = [recording for path in paths for recording in read_log(path)]
    labelling = seconds(lambda: list(map(hindsight, recordings)))
    rates = (f"{megabytes / each:>10.0f}" for each in (reading, parsing, labelling))
    print(f"{name:<16}{megabytes:>6.1f}", *rates)


def lengthened(path, times):
    """A Claude Code session that runs on, with new ids each time round."""
    text = path.read_text()
    copies = (text.replace("msg_", f"msg_{n}_").replace("toolu_", f"toolu_{n}_") for n in range(times))
    rows = ((n, json.loads(line)) for n, copy in enumerate(copies) for line in copy.splitlines())
    longer = path.with_name(f"longer-{times}.jsonl")
    with longer.open("w") as file:
        for n, row in rows:
            ids = {name: f"{row[name]}-{n}" for name in ("uuid", "parentUuid") if name in row}
            print(json.dumps(row | ids), file=file)
    return longer


def growth(path):
    reading = seconds(lambda: read_log(path))
    tracemalloc.start()
    recordings = read_log(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    labelling = seconds(lambda: list(map(hindsight, recordings)))
    calls = sum(len(recording.calls) for recording in recordings)
    size = path.stat().st_size / 1e6
    print(f"{size:6.1f} MB, {calls:5} calls: read {reading:.3f} s, peak {peak / 1e6:.0f} MB, labels {labelling:.3f} s")


def main(run: Run) -> None:
    with tempfile.TemporaryDirectory() as folder:
        by_source = defaultdict(list)
        for path in run.sample("logs/claude-code*" if run.quick else "logs/*"):
            by_source[read_log(path)[0].source].append(unpack(path, Path(folder)))
        print(f"{'MB/s':<16}{'MB':>6}", *(f"{name:>10}" for name in ("read_log", "json.loads", "hindsight")))
        for source, paths in by_source.items():
            throughput(source, paths)
        throughput("all", [path for paths in by_source.values() for path in paths])
        for path in sorted(by_source["claude-code"], key=lambda path: path.stat().st_size)[-1:]:
            for times in (1, 2 if run.quick else 10):
                growth(lengthened(path, times))


if __name__ == "__main__":
    main(Run.from_arguments())
