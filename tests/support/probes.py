"""Scripted models for the probes. Each reads only the request, as a model would."""

import json
import re

from tests.support.provider import Request

_ID = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{4,}")


def reply(answer: str) -> str:
    return json.dumps({"answer": answer})


def records_in(request: Request) -> tuple[list[str], int]:
    """The value of each listed record, and the place of the one that is asked for."""
    listed, question = request.text.partition("Records:\n")[2].split("\n\n")[:2]
    (key,) = _ID.findall(question)
    ids = [_ID.findall(line) for line in listed.split("\n")]
    (place,) = [at for at, pair in enumerate(ids) if key in pair]
    value_at = 1 - ids[place].index(key)
    return [pair[value_at] for pair in ids], place


def careful(request: Request) -> str:
    values, place = records_in(request)
    return reply(values[place])


def off_by_one(request: Request) -> str:
    values, place = records_in(request)
    return reply(values[place - 1])


def lost_in_the_middle(request: Request) -> str:
    values, place = records_in(request)
    return reply("unknown" if len(values) / 3 < place < 2 * len(values) / 3 else values[place])


def knows_the_example(request: Request) -> str:
    """Answers the example's questions from the view, and summarises without any fact."""
    if not (question := re.search(r"(.*)\nReply in JSON", request.text)):
        return "They looked into slow checkouts."
    wants_host = re.search("host|shard|machine", question[1])
    found = re.search(r"writes now go to (\S+?internal)" if wants_host else r"carry the ticket (\S+)\.", request.text)
    return reply(found[1] if found else "unknown")
