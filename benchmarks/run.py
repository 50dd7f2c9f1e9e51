"""What every benchmark is given: the data, how long to go on, and the peers."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from foveal.logs.read import read_log
from foveal.logs.recording import Recording

BUDGET = 32_000


@dataclass(frozen=True)
class Run:
    data: Path
    quick: bool
    every: int
    peers: Sequence[str]
    headroom: Path | None
    memory_server: Path | None

    @classmethod
    def from_arguments(cls) -> Self:
        return cls(**vars(parser().parse_args()))

    def files(self, *patterns: str) -> list[Path]:
        paths = sorted(path for pattern in patterns for path in self.data.glob(pattern))
        return paths or sys.exit(f"{self.data} has no {' or '.join(patterns)}.")

    def sample(self, *patterns: str) -> list[Path]:
        """Every Nth file, and for a quick run only the first of those."""
        return self.files(*patterns)[:: self.every][: 1 if self.quick else None]

    def recordings(self, *patterns: str) -> list[Recording]:
        return [recording for path in self.sample(*patterns) for recording in read_log(path)]


def parser(**options: object) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(formatter_class=argparse.RawDescriptionHelpFormatter, **options)
    made.add_argument("data", type=_absolute, metavar="DATA", help="a folder with conversations/, logs/ and retrieval/")
    made.add_argument("--quick", action="store_true", help="a short run, too short for figures worth quoting")
    made.add_argument("--every", type=int, default=1, metavar="N", help="use only every Nth conversation or log")
    add = made.add_argument_group("peers", "Each is optional, and is skipped if it is absent.").add_argument
    add("--peer", dest="peers", action="append", default=[], metavar="NAME", help="for prepare: see peers.py")
    add("--headroom", type=_absolute, metavar="PROGRAM", help="for proxy: Headroom's `headroom`")
    add("--memory-server", type=_absolute, metavar="FILE", help="for mcp: the reference memory server's index.js")
    return made


def skip(what: str, reason: object) -> None:
    print(f"Skipped {what}: {reason}.", flush=True)


def _absolute(text: str) -> Path:
    return Path(text).absolute()
