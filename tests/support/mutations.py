"""Small damage to valid samples, for fuzzing."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

JUNK = [
    None,
    True,
    0,
    -1,
    7,
    2**70,
    10**400,
    1.5,
    1e308,
    float("nan"),
    "",
    "x",
    "\ud83d",
    [],
    {},
    [None],
    [{}],
    {"type": []},
]

# A few seeded examples. FUZZ=2000 tries that many, with a fresh seed.
fuzzing = settings(
    max_examples=int(os.environ.get("FUZZ", "15")),
    derandomize="FUZZ" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@st.composite
def mutated(draw, sample):
    """The sample with up to three values replaced, removed or repeated."""
    value = copy.deepcopy(sample)
    for _ in range(draw(st.integers(1, 3))):
        if not (found := list(places(value))):
            break
        parent, key = found[draw(st.integers(0, len(found) - 1))]
        change = draw(st.sampled_from(["replace", "replace", "remove", "repeat"]))
        if change == "remove":
            del parent[key]
        elif change == "repeat" and isinstance(parent, list):
            parent.insert(draw(st.integers(0, len(parent))), copy.deepcopy(parent[key]))
        else:
            parent[key] = copy.deepcopy(draw(st.sampled_from(JUNK)))
    return value


@st.composite
def garbled(draw, data):
    """The bytes as they are, or with a few cut out or put in."""
    if draw(st.integers(0, 3)):
        return data
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=3)) + data[start + draw(st.integers(0, 40)) :]
