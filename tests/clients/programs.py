"""Starting Foveal's command and the manual's examples as a user would. Call these inside an `isolated` test."""

import io
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

KEY = "made-up-key-0123456789"
FOVEAL = [sys.executable, "-m", "foveal"]
QUIET = {
    **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"), KEY),
    **dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"), "1"),
    **dict.fromkeys(("DISABLE_ERROR_REPORTING", "OPENAI_AGENTS_DISABLE_TRACING", "HF_HUB_OFFLINE"), "1"),
    "LANGSMITH_TRACING": "false",
    **dict.fromkeys(("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "PI_OFFLINE"), "1"),
    **dict.fromkeys(("OPENCODE_DISABLE_LSP_DOWNLOAD", "OPENCODE_DISABLE_DEFAULT_PLUGINS"), "1"),
    "npm_config_offline": "true",  # OpenCode fetches a package for plugins at every start.
    "PI_TELEMETRY": "0",
    **dict.fromkeys(("AIDER_ANALYTICS", "AIDER_CHECK_UPDATE", "AIDER_SHOW_RELEASE_NOTES"), "false"),
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
"""Made-up keys, and no reports to anyone."""


def run(command: list[str], folder: Path, typed: str = "", **environment: str) -> subprocess.CompletedProcess[str]:
    variables = os.environ | QUIET | environment
    done = subprocess.run(command, cwd=folder, env=variables, input=typed, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@contextmanager
def serving(upstream: str, *flags: str) -> Iterator[str]:
    """Yields the URL of `foveal serve`."""
    command = [*FOVEAL, "serve", "--port", "0", "--upstream", upstream, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stderr.readline()
            assert "Listening on" in greeting, greeting + process.stderr.read()
            yield greeting.split()[-1]
        finally:
            process.terminate()
            print(process.stderr.read())


def examples(markdown: str) -> list[str]:
    return re.findall(r"^```python\n(.*?)^```$", markdown, re.MULTILINE | re.DOTALL)


def run_example(code: str, folder: Path, provider: str, proxy: str = "") -> str:
    """What it printed. The SDKs' default address is the provider's, and any local one in the code is the proxy's.

    It runs in this process, so that a test of many examples imports each SDK once.
    """
    script = folder / "example.py"
    script.write_text(re.sub(r"http://(127\.0\.0\.1|localhost):\d+", proxy or provider, code))
    variables = QUIET | {"ANTHROPIC_BASE_URL": provider, "OPENAI_BASE_URL": f"{provider}/v1"}
    with patch.dict(os.environ, variables), chdir(folder), redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(script), run_name="__main__")
    return printed.getvalue()
