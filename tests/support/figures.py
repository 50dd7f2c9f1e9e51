"""Reading docs/figures.md, for the tests that hold its figures to what the commands give."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "figures.md").read_text(encoding="utf-8")
SECTIONS = [" ".join(section.split()) for section in PAGE.split("\n## ")]


def beside(command):
    """The sections that give a command, on one line."""
    found = [section for section in SECTIONS if command in section]
    assert found, f"The page no longer has `{command}`."
    return " ".join(found)


def assert_stated(command, *figures):
    patterns = {figure: rf"(?<![\d.,]){re.escape(figure)}(?![.,]?\d)" for figure in figures}
    assert [figure for figure, pattern in patterns.items() if not re.search(pattern, beside(command))] == []


def percentages_in(row):
    """Those of the table's row with this name."""
    (cells,) = re.findall(rf"\| {re.escape(row)} \|(.*)", PAGE)
    return [int(each) for each in re.findall(r"(\d+)%", cells)]
