import gzip
import json
import lzma
import re
import subprocess
import sys

import pytest

from foveal.errors import InputError
from foveal.logs.formats import READERS
from foveal.logs.read import NotALogError, find_logs, read_log, survey
from foveal.logs.unpack import zstd
from tests.logs.samples import DOCUMENTS, LINES
from tests.support.logs import claude_session, inputs, user_row, write_json, write_lines

UNKNOWN_ROWS = b'{"type": "new", "message": 7, "payload": 1, "uuid": []}\n{"note": 1}\n'
ANY_FILE = {
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
}
LINES_ONLY = {
    "half-written last line": lambda data: data + data[:25],
    "last line cut inside a character": lambda data: data + '{"text": "é'.encode()[:-1],
    "unknown rows": lambda data: UNKNOWN_ROWS + data.replace(b"\n", b"\n" + UNKNOWN_ROWS),
    "as an array": lambda data: b"[\n" + b",\n".join(data.splitlines()) + b"\n]",
}


def assert_same_after(change, path):
    clean = read_log(path)
    path.write_bytes(change(path.read_bytes()))
    assert clean
    assert read_log(path) == clean


@pytest.mark.parametrize("change", ANY_FILE | LINES_ONLY)
@pytest.mark.parametrize("sample", LINES)
def test_lines_as_people_save_them(tmp_path, sample, change):
    assert_same_after((ANY_FILE | LINES_ONLY)[change], write_lines(tmp_path / "log.txt", LINES[sample]))


@pytest.mark.parametrize("change", ANY_FILE)
@pytest.mark.parametrize("sample", DOCUMENTS)
def test_documents_as_people_save_them(tmp_path, sample, change):
    assert_same_after(ANY_FILE[change], write_json(tmp_path / "log.txt", DOCUMENTS[sample]))


def test_half_an_emoji_and_nan_are_read(tmp_path):
    rows = claude_session()
    rows[0] = user_row("u1", None, "cut \ud83d here", score=float("nan"))
    assert read_log(write_lines(tmp_path / "s.jsonl", rows))[0].messages[0].text == "cut \ufffd here"


@pytest.mark.parametrize(
    "content", [b"", b"Dear diary", b'{"name": "a package"}', b"[1, 2]", b"\x89PNG\r\n\0\0", b"7\n8"]
)
def test_a_file_that_is_no_log_says_what_is_accepted(tmp_path, content):
    (tmp_path / "x.json").write_bytes(content)
    with pytest.raises(NotALogError, match=r"x\.json .* Claude Code, Codex"):
        read_log(tmp_path / "x.json")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            '{"type": "user", "message": {"content": 5}}',
            "line 3: Expected `str | array`, got `int` - at `$.message.content`",
        ),
        (
            '{"type": "user", "message": {"content": [{"type": "text"}]}}',
            "line 3: message.content[0].text must be a string",
        ),
        ('{"a": ' * 100_000, "line 3: the JSON is nested too deeply"),
    ],
    ids=["wrong type", "missing field", "deep"],
)
def test_a_bad_line_is_named(tmp_path, line, expected):
    lines = [json.dumps(row) for row in claude_session()]
    (tmp_path / "s.jsonl").write_text("\n".join([*lines[:2], line, *lines[2:]]))
    with pytest.raises(InputError, match=re.escape(expected)):
        read_log(tmp_path / "s.jsonl")


def test_a_broken_document_is_named_by_line_and_a_bad_message_by_field(tmp_path):
    (tmp_path / "a.json").write_text('{\n "messages": [\n  {"role": "user"},\n  oops\n ]\n}')
    with pytest.raises(InputError, match="line 4, column 3"):
        read_log(tmp_path / "a.json")
    (tmp_path / "a.json").write_text('[\n {"role": "user", "content": "Hi"},\n]')
    with pytest.raises(InputError, match=r"line [23], column \d+: not valid JSON"):
        read_log(tmp_path / "a.json")
    write_json(tmp_path / "b.json", {"messages": [{"role": "user", "content": "Hi"}, {"role": "robot"}]})
    with pytest.raises(InputError, match=re.escape("messages[1].role must be one of")):
        read_log(tmp_path / "b.json")


def test_finding_logs(tmp_path):
    deep, top = write_lines(tmp_path / "a/b/s.jsonl.gz", []), write_lines(tmp_path / "z.json", [])
    named = write_lines(tmp_path / "notes.txt", [])
    assert find_logs([tmp_path, top, named]) == [deep, top, named]
    with pytest.raises(InputError, match="does not exist"):
        find_logs([tmp_path / "nothing"])


def test_a_folder_is_searched_through_links_and_each_file_is_accounted_for(tmp_path):
    logs = tmp_path / "logs"
    found = [write_lines(logs / name, []) for name in ("a.jsonl.zst", "b.eval", "c.db")]
    write_lines(tmp_path / "elsewhere/d.jsonl", [])
    for name in ("old.tar.gz", "s.jsonl.bak", "notes.txt"):
        (logs / name).touch()
    for name, target in {"linked": "elsewhere", "loop": "logs", "gone.jsonl": "nothing"}.items():
        (logs / name).symlink_to(tmp_path / target)
    result = survey([logs])
    assert result.logs == (*found, logs / "linked/d.jsonl")
    harmless = {each.path.name: each.harmless for each in result.unread}
    assert harmless == {"gone.jsonl": False, "notes.txt": True, "old.tar.gz": False, "s.jsonl.bak": False}


def test_a_folder_with_only_an_archive_says_so(tmp_path):
    (tmp_path / "logs.zip").touch()
    with pytest.raises(InputError, match=r"logs\.zip is an archive"):
        survey([tmp_path])


def test_a_log_imports_no_reader_that_it_does_not_need(tmp_path):
    code = "import sys, foveal.logs.read as r; r.read_log(sys.argv[1]); print(*sys.modules)"
    path = write_lines(tmp_path / "s.jsonl", LINES["codex"])
    loaded = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True, env={})
    readers = {name for name in READERS if f"foveal.logs.{name}" in loaded.stdout.split()}
    assert readers == {"codex"}


@pytest.mark.parametrize("count", ["-1", "1" + "0" * 400], ids=["negative", "huge"])
@pytest.mark.parametrize("sample", ["billed list", "mini-swe-agent", "swe-agent", "openhands", "atif"])
def test_an_impossible_count_is_refused(tmp_path, sample, count):
    (tmp_path / "log.json").write_text(re.sub(r"\b[13]00\b", count, json.dumps(DOCUMENTS[sample])))
    with pytest.raises(InputError, match="count of tokens"):
        read_log(tmp_path / "log.json")


def rewritten(tmp_path, sample, pattern, replacement):
    log = (LINES | DOCUMENTS)[sample]
    text, changes = re.subn(pattern, replacement, json.dumps(log))
    assert changes
    (tmp_path / "log").write_text(text)
    return read_log(tmp_path / "log")


@pytest.mark.parametrize("missing", ["null", "NaN"])
@pytest.mark.parametrize("sample", ["gemini-cli", "openhands", "atif"])
def test_a_count_that_the_server_did_not_give_loses_no_other(tmp_path, sample, missing):
    (recording,) = rewritten(tmp_path, sample, r'("(input|prompt_tokens)": )100', rf"\g<1>{missing}")
    assert inputs(recording)[1:] == [200]


@pytest.mark.parametrize(
    ("sample", "pattern", "replacement"),
    [
        ("traces", r"(?<=: )\d+(?=[,}])", r"\g<0>.0"),
        ("traces", r'(?<="input": )\d+|(?<="foveal_trace": )1', r'"\g<0>"'),
        ("otlp from the AI SDK", '{"stringValue"', '{"note": 1, "stringValue"'),
    ],
    ids=["numbers with a point", "numbers as text", "a field beside an attribute's value"],
)
def test_a_log_that_another_tool_has_rewritten_is_the_same(tmp_path, read, sample, pattern, replacement):
    assert rewritten(tmp_path, sample, pattern, replacement) == read((LINES | DOCUMENTS)[sample])


@pytest.mark.parametrize("count", ["true", "[]", '"many"'])
@pytest.mark.parametrize("sample", ["gemini-cli", "openhands"])
def test_a_count_that_is_no_number_is_refused(tmp_path, sample, count):
    with pytest.raises(InputError, match=r"tokens\.input|prompt_tokens must be a number"):
        rewritten(tmp_path, sample, r'("(input|prompt_tokens)": )100', rf"\g<1>{count}")
