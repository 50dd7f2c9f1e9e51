"""A shell tool. A command can reach anything that the user can, so each one needs consent."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from msgspec import Struct

from foveal.errors import InputError
from foveal.sources.base import Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE

_MOST_OUTPUT = 4 * MEGABYTE


class _Command(Struct, frozen=True):
    command: str


def shell_tool(folder: Path, consent: Callable[[str], bool], timeout: float = 120) -> OwnTool:
    def run(asked: _Command, _: Caller) -> str:
        if "\0" in asked.command:
            raise InputError("A command cannot hold a NUL character.")
        if not consent(asked.command):
            raise InputError("The user did not allow this command. Do not try to reach the same end another way.")
        return _execute(asked.command, folder, timeout)

    shell = "cmd.exe" if sys.platform == "win32" else "shell"
    return typed_tool("run_command", f"Run a {shell} command in the workspace, if the user agrees.", _Command, run)


def _execute(command: str, folder: Path, timeout: float) -> str:
    # A command's output goes to the model, so it is not given the model's keys.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "OPENAI_"))}
    with TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            ending = _wait(process, output, timeout)
        finally:
            _end(process)
        output.seek(0)
        return f"{output.read(_MOST_OUTPUT).decode(errors='replace')}\n[{ending}]".lstrip("\n")


def _end(process: subprocess.Popen[bytes]) -> None:
    """Ends the command and what it started. Windows can find those only while the command itself still runs."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group that has ended.
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        # By its full path, since Windows would look in the current folder first.
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
        process.kill()
    process.wait()


def _wait(process: subprocess.Popen[bytes], output: IO[bytes], timeout: float) -> str:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
        if os.fstat(output.fileno()).st_size > _MOST_OUTPUT:
            return f"cut off after {_MOST_OUTPUT // MEGABYTE} MB of output"
        if process.returncode is not None:
            return f"exit status {process.returncode}"
    return f"timed out after {timeout:g} seconds"
