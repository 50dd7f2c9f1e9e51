"""The suites of `foveal eval`. Each has the shape in `shape.py`, and its text comes from `fixtures/`."""

from typing import Any

from foveal.measure.suites import ablations, compress, end_to_end, isolate, select, stress, write
from foveal.measure.suites.shape import Suite

SUITES: dict[str, Suite[Any]] = {
    module.SUITE.name: module.SUITE for module in (write, select, compress, isolate, stress, ablations, end_to_end)
}
