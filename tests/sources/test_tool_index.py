import json
import lzma

import pytest

from foveal.errors import InputError
from foveal.sources.tools import ToolIndex
from foveal.wire.model import Tool
from tests.support.outside import shared_data

SCHEMA = {"type": "object", "properties": {"assignee": {"description": "Who should own it"}, "extra": True}}
NAME = {"name": "createIssue", "description": "Open a ticket."}
OTHERS = [Tool("read_file", "Read a file."), Tool("send_invoice", "Bill a customer."), Tool("do")]


@pytest.mark.parametrize(
    "definition",
    [
        {**NAME, "inputSchema": SCHEMA},
        {**NAME, "input_schema": SCHEMA},
        {"type": "function", "function": {**NAME, "parameters": SCHEMA}},
        {"type": "function", **NAME, "parameters": SCHEMA},
        {"type": "namespace", "name": "tracker", "tools": [{"type": "function", **NAME, "parameters": SCHEMA}]},
        Tool(**NAME, schema=SCHEMA),
    ],
)
@pytest.mark.parametrize("query", ["open a ticket", "create_issue", "assignee", "who owns it"])
def test_every_shape_is_found_by_name_description_and_parameters(definition, query):
    assert ToolIndex([definition, *OTHERS], semantic=False).search(query) == ["createIssue"]


def test_an_exact_name_always_finds_its_tool():
    assert ToolIndex(OTHERS, semantic=False).search("do") == ["do"]


def test_the_words_in_a_path_are_not_the_need():
    assert ToolIndex(OTHERS, semantic=False).search("show /home/customer/invoice.txt") == ["read_file"]


@pytest.mark.parametrize(("query", "name"), [("save a file", "write_file"), ("remove a file", "deleteFile")])
def test_another_verb_for_the_same_action_finds_the_tool(query, name):
    assert ToolIndex([*OTHERS, Tool("write_file"), Tool("deleteFile")], semantic=False).search(query)[0] == name


def test_a_malformed_definition_is_named():
    with pytest.raises(InputError, match=r"tools\[1\].description"):
        ToolIndex([NAME, {"name": "x", "description": 3}], semantic=False)


def test_a_real_catalogue():
    data = json.loads(lzma.decompress(shared_data("retrieval/catalogue-github.json.xz")[0].read_bytes()))
    index = ToolIndex(data["tools"] if isinstance(data, dict) else data, semantic=False)
    assert index.search("merge a pull request")[0] == "merge_pull_request"
    assert index.search("bake sourdough bread") == []
