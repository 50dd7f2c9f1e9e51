"""How long after its name is typed an agent starts, and how long until the proxy answers it."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.run import Run

# It calls no model. The proxy answers this route itself.
AGENT = r"""#!/bin/bash
echo started
[[ $FOVEAL_PROXY ]] && exec 3<>"/dev/tcp/127.0.0.1/${FOVEAL_PROXY##*:}" &&
    printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3 && read -r <&3
echo answered
"""
LINES = {
    "without Foveal": "command claude",
    "FOVEAL_OFF=1": "FOVEAL_OFF=1 claude",
    "claude --version": "claude --version",
    "claude": "claude",
    "claude, the first time": "rm -r .local/state; claude",
    "foveal serve -- claude": f"{sys.executable} -m foveal serve -- claude",
    "the line in ~/.bashrc": f'eval "$({sys.executable} -m foveal init bash)"; echo; echo',
}


def timed(shell: subprocess.Popen[str], line: str) -> tuple[float, float]:
    began = time.perf_counter()
    print(f"{line}; echo ended", file=shell.stdin, flush=True)
    started, answered, _ = (shell.stdout.readline() and time.perf_counter() - began for _ in range(3))
    return started, answered


def main(run: Run) -> None:
    with tempfile.TemporaryDirectory() as home:
        (agent := Path(home, "claude")).write_text(AGENT)
        agent.chmod(0o700)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen("bash", env={"HOME": home, "PATH": f"{home}:/usr/bin:/bin"}, cwd=home, **pipes) as shell:
            for line in ("the line in ~/.bashrc", "claude"):
                timed(shell, LINES[line])
            rounds = [[timed(shell, line) for line in LINES.values()] for _ in range(1 if run.quick else 11)]
    print(f"{'median, in ms':24}{'started':>9}{'answered':>10}")
    for name, times in zip(LINES, zip(*rounds, strict=True), strict=True):
        started, answered = map(median, zip(*times, strict=True))
        print(f"{name:24}{1e3 * started:9.0f}{1e3 * answered:10.0f}")


if __name__ == "__main__":
    main(Run.from_arguments())
