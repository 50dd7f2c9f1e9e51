"""Only `wire` knows one request format from another. The rest of Foveal asks the format, through `Dialect`."""

import ast
import re
from pathlib import Path

import foveal

SOURCE = Path(foveal.__file__).parent
# A log reader, or the adapter of an SDK or a client, knows the format that its subject speaks.
MAY_KNOW = re.compile(r"wire/|logs/|connect/sdks/|connect/proxy/agents|.*claude_sdk")
NAMES = {"messages", "chat", "responses", "converse"}
"""Without `gemini`, which is also a family of models and a client."""
FIELDS = re.compile(
    r"cache_control|cachePoint|prompt_cache_\w+|defer_loading|input_schema|previous_response_id|encrypted_content"
    r"|tool_(use|result|reference|choice|call_id|use_id)|\w*_tool_result|function_call\w*|image_generation_call"
    r"|function(Call|Response|Declarations)|tool(Use|Result|Config)|(stop|finish)_reason|(stop|finish)Reason"
    r"|(input|prompt|completion)_tokens|stream_options|systemInstruction|(generation|inference)Config|role"
)
FORMAT_MODULE = re.compile(r"foveal\.wire\.(messages|chat|responses|gemini|converse)\b")
COINCIDENCES = {("traces", "chat")}  # OpenTelemetry's name for any call to a model.


def named_in(source: str) -> set[str]:
    """The formats that the code names or imports, and the fields of theirs that it spells out."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(str(text)) if text in NAMES or FIELDS.fullmatch(text):
                found.add(text)
            case ast.Compare() if re.search(r"\bapi\b.*'gemini'", ast.unparse(node)):
                found.add("gemini")
            case ast.ImportFrom(str(module), names):
                found.update(name for each in names if FORMAT_MODULE.match(name := f"{module}.{each.name}"))
    return found


def test_no_format_is_named_outside_wire():
    paths = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    leaks = [
        f"{name}: {word}"
        for name, path in sorted(paths.items())
        if not MAY_KNOW.match(name)
        for word in sorted(named_in(path.read_text(encoding="utf-8")))
        if (name.partition("/")[0], word) not in COINCIDENCES
    ]
    assert leaks == []


def test_the_check_sees_names_fields_and_imports():
    source = 'from foveal.wire import chat\nif call.api in ("gemini", "converse"): body["cache_control"] = "gemini-3"'
    assert named_in(source) == {"foveal.wire.chat", "gemini", "converse", "cache_control"}
