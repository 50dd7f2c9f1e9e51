"""A result is shortened only when it must be, between whole parts, and keeps what stands out."""

import json
import re

import pytest
import yaml

from foveal import Context
from tests.support.conversations import Talk, bulk

RECORDS = [{"id": f"INV-{at}", "lines": [{"sum": at * 7}, {"sum": at}], "note": "a, {b}"} for at in range(900)]
MARK = re.compile(r"\n?\[… ([\d,]+) (\w+?)s? not shown[^\n]*\]\n?")


def arrived(output, budget=8_000):
    talk, context = Talk("chat").work(30), Context(budget)
    context.prepare(talk.body)
    return context.prepare(talk.use("run", {"command": "go"}, output).body)["messages"][-1]["content"]


@pytest.mark.parametrize(("lines", "is_whole"), [(105, True), (120, False)])
def test_a_result_arrives_whole_up_to_a_quarter_of_the_budget(lines, is_whole):
    assert (arrived(bulk(lines, "new")) == bulk(lines, "new")) == is_whole


def test_results_that_come_together_each_arrive_whole():
    outputs = [bulk(100, number) for number in range(3)]
    talk = Talk("chat").work(30).use_all([("run", {"command": str(at)}, each) for at, each in enumerate(outputs)])
    assert [each["content"] for each in Context(8_000).prepare(talk.body)["messages"][-3:]] == outputs


@pytest.mark.parametrize(
    "output",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"page": 1, "data": RECORDS, "next": None}, separators=(",", ":")),
        "\n".join(map(json.dumps, RECORDS)),
        repr(RECORDS),
        f"HTTP/1.1 200 OK\n{json.dumps(RECORDS, indent=2)}",
        yaml.safe_dump(RECORDS, sort_keys=False),
        "".join(f"<row>\n <id>{e['id']}</id>\n <sum/>\n <sum/>\n <n>{e['note']}</n>\n</row>\n" for e in RECORDS),
        "".join(f'{e["id"]},"sum\r\nof the ""sum""\r\n","{e["note"]}"\r\n' for e in RECORDS),
    ],
    ids=["one line", "indented", "nested", "a line each", "python", "after a header", "yaml", "xml", "csv"],
)
def test_data_is_cut_between_records_and_the_marks_count_them(output):
    shown = arrived(output)
    assert {unit for _, unit in MARK.findall(shown)} == {"record"}
    assert shown.count("INV-") == shown.count("a, {b}") == shown.count("sum") // 2
    assert shown.count("INV-") + sum(int(count.replace(",", "")) for count, _ in MARK.findall(shown)) == len(RECORDS)


def test_prose_on_one_line_is_cut_between_sentences():
    shown = arrived(" ".join(f"The parcel numbered {at} left the depot in good order." for at in range(900)))
    assert all(part.strip().startswith("The") and part.strip().endswith(".") for part in MARK.split(shown)[::3])


@pytest.mark.parametrize(
    "line",
    [
        "\x1b[1;31mTypeError\x1b[0m: batch offset",
        "\x1b[31m1\x1b[0m \x1b[31mfailed\x1b[0m",
        "the standby lags by an hour",
    ],
)
def test_failures_and_unusual_lines_stay_without_their_colours(line):
    shown = arrived(f"{bulk(400)}\n{line}\n{bulk(400, 1)}")
    assert re.sub(r"\x1b\[[\d;]*m", "", line) in shown.split("\n")


def test_a_handle_gives_back_the_colours():
    talk = Talk("chat").use("run", {}, output := f"\x1b[32m{bulk(900)}\x1b[0m")
    handle = re.search(r"h\d{9}", Context(4_000).prepare(talk.body)["messages"][-1]["content"])[0]
    assert Context().recall(talk.body, handle=handle) == output


@pytest.mark.parametrize(
    "rule", ["- Never drop src/orders (the old one).", "Lösche nie die Tabelle.", "注文テーブルは消さないでください。"]
)
def test_a_sentence_typed_amid_pasted_code_stays_in_any_language(rule):
    code = "\n".join(
        f"def {word}_{at}({word}): return {word}.{word[::-1]}()" for at, word in enumerate(bulk(30).split())
    )
    talk = (
        Talk("chat")
        .reply("Paste it.")
        .say(f"{code}\n{rule}\n{code}")
        .reply("Seen.")
        .say("Now tidy it up a little.")
        .work(30)
    )
    assert rule in Context(6_000).prepare(talk.body)["messages"][2]["content"]
