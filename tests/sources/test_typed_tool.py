from typing import Literal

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
    def pick(caller, choice: annotation):
        return ""

    own = typed_tool("pick", "Pick one.", pick)
    assert own.definition.schema["properties"] == {"choice": expected}
