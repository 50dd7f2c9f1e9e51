"""The suites of `foveal eval`. `suite.py` gives their shape, and their text comes from the fixtures."""

from typing import Any

from foveal.measure.suites import ablations, compress, end_to_end, isolate, select, stress, write
from foveal.measure.suites.suite import Suite

SUITES: dict[str, Suite[Any]] = {
    module.SUITE.name: module.SUITE for module in (write, select, compress, isolate, stress, ablations, end_to_end)
}
