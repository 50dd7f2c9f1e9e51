"""What tests need from outside the repository. When it is absent they skip, except in CI, where they fail."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

DATA = Path(os.environ.get("FOVEAL_TEST_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared_data(pattern: str) -> list[Path]:
    """The public data files that match a glob. Call it inside a test or fixture."""
    return sorted(DATA.glob(pattern)) or unavailable(f"no {pattern} in the public test data; set FOVEAL_TEST_DATA")


def program(name: str) -> str:
    return shutil.which(name) or unavailable(f"{name} is not on PATH")
