from collections.abc import Mapping
from pathlib import Path


def plant(folder: Path, files: Mapping[str, str]) -> Path:
    """Write these files under the folder, and return it."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder
