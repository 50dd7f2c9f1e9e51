from typing import Literal

import msgspec
import pytest

from foveal.sources.base import typed_tool

LETTERS = {"type": "string", "enum": ["a", "b"]}


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (Literal["a", "b"], LETTERS),
        (Literal[1, 2], {"type": "integer", "enum": [1, 2]}),
        (tuple[Literal["a", "b"], ...], {"type": "array", "items": LETTERS}),
        (Literal["a", "b"] | None, {"anyOf": [LETTERS, {"type": "null"}]}),
    ],
)
def test_every_enum_states_its_type(annotation, expected):
    arguments = msgspec.defstruct("Arguments", [("choice", annotation)])
    own = typed_tool("pick", "Pick one.", arguments, lambda values, caller: "")
    assert own.definition.schema["properties"] == {"choice": expected}
