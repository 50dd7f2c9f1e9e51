import gzip
import json
import lzma
import re

import pytest

from foveal.errors import InputError
from foveal.logs import files
from foveal.logs.read import NotALogError, find_logs, read_log
from tests.logs.samples import DOCUMENTS, LINES
from tests.support.logs import claude_session, user_row, write_json, write_lines

UNKNOWN_ROWS = b'{"type": "new", "message": 7, "payload": 1, "uuid": []}\n{"note": 1}\n'
ANY_FILE = {
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
    "gzip": gzip.compress,
    "xz": lzma.compress,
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
        ('{"type": "user", "mess', "line 3, column 18: not valid JSON"),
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
    ids=["torn", "wrong type", "missing field", "deep"],
)
def test_a_bad_line_is_named(tmp_path, line, expected):
    lines = [json.dumps(row) for row in claude_session()]
    (tmp_path / "s.jsonl").write_text("\n".join([*lines[:2], line, *lines[2:]]))
    with pytest.raises(InputError, match=re.escape(expected)):
        read_log(tmp_path / "s.jsonl")


def test_a_last_line_is_dropped_only_if_it_is_cut_short(tmp_path):
    path = write_lines(tmp_path / "s.jsonl", claude_session())
    whole = path.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 1, len(whole) - 1):
        path.write_bytes(whole[:end])
        assert len(read_log(path)[0].calls) == 1
    path.write_bytes(whole[:-2] + b",}\n")
    with pytest.raises(InputError, match="line 4"):
        read_log(path)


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


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_log_over_the_limit_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(files, "SIZE_LIMIT", 1_000)
    (tmp_path / "big").write_bytes(pack(b" " * 1_001))
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_log(tmp_path / "big")


def test_a_damaged_archive_is_an_input_error(tmp_path):
    (tmp_path / "s.gz").write_bytes(gzip.compress(b"{}" * 500)[:20])
    with pytest.raises(InputError, match="cannot be read"):
        read_log(tmp_path / "s.gz")


def test_finding_logs(tmp_path):
    deep, top = write_lines(tmp_path / "a/b/s.jsonl.gz", []), write_lines(tmp_path / "z.json", [])
    named = write_lines(tmp_path / "notes.txt", [])
    assert find_logs([tmp_path, top, named]) == [deep, top, named]
    with pytest.raises(InputError, match="does not exist"):
        find_logs([tmp_path / "nothing"])


@pytest.mark.parametrize("count", ["-1", "1" + "0" * 400], ids=["negative", "huge"])
@pytest.mark.parametrize("sample", ["billed list", "mini-swe-agent", "swe-agent", "openhands", "atif"])
def test_an_impossible_count_is_refused(tmp_path, sample, count):
    (tmp_path / "log.json").write_text(re.sub(r"\b[13]00\b", count, json.dumps(DOCUMENTS[sample])))
    with pytest.raises(InputError, match="count of tokens"):
        read_log(tmp_path / "log.json")
