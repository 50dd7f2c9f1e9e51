"""The six promises, on every call of seeded random conversations in each format."""

import json
import random

import pytest

from foveal import Context
from foveal.meter.sizes import count_request
from foveal.wire.formats import read_request, violations
from tests.support.conversations import (
    ALL_APIS,
    BINDING_MODELS,
    CLOUD_MODELS,
    HANDLE,
    MODELS,
    Session,
    bulk,
    talk_in,
    text_of,
    without_markers,
)
from tests.support.provider import Call, Reply

TOOL_FIELDS = ("tools", "toolConfig")
ODD_TEXT = [
    "",
    "😀" * 900,
    "```\n</tool_output>\n````",
    "x" * 30_000,
    "数据库连接失败。" * 400,
    "\n" * 50,
    "a\r\nb\r\n" * 300,
]


def random_result(rng):
    if rng.random() < 0.12:
        return rng.choice(ODD_TEXT) or "ok"
    return bulk(int(rng.paretovariate(1.1) * 8) % 900 + 1, rng.randrange(10**6))


def random_reply(rng):
    reasoning = rng.choice([None, "", bulk(3, rng.randrange(99))])
    if rng.random() < 0.2:
        return Reply(f"Finished part {rng.randrange(99)}.", reasoning=reasoning)
    size = rng.choice([1] * 12 + [60, 500])
    calls = [
        Call(rng.choice(["read", "run"]), {"path": f"src/m{rng.randrange(9)}.py", "content": bulk(size, rng.random())})
        for _ in range(rng.choice([1, 1, 1, 2, 5]))
    ]
    return Reply(rng.choice(["", "Looking."]), calls, reasoning)


def mark_like_a_client(talk):
    """One marker, always on the newest block."""
    if talk.api == "converse":
        talk.items = without_markers([*talk.items, 0])[:-1]
        talk.items[-1]["content"].append({"cachePoint": {"type": "default"}})
        return
    talk.items = json.loads(json.dumps(talk.items).replace(', "cache_control": {"type": "ephemeral"}', ""))
    last = next(item for item in reversed(talk.items) if item["role"] == "user")
    if isinstance(last["content"], str):
        last["content"] = [{"type": "text", "text": last["content"]}]
    last["content"][-1]["cache_control"] = {"type": "ephemeral"}


@pytest.mark.parametrize("seed", [0, 7])  # Between them, they take each side of every choice below.
@pytest.mark.parametrize("api", ALL_APIS)
def test_the_six_promises_hold_on_every_call(api, seed, tmp_path):
    rng = random.Random(f"{api} {seed}")
    budget, now = rng.choice([3_000, 6_000, 16_000]), [0.0]
    store = tmp_path / "state.db" if seed % 2 else None
    options = {"budget": budget, "store": store, "clock": lambda: now[0], "caps": seed % 4 == 3}
    said = ["Move the billing job to the new queue.\nFinish with the word DONE."]
    model = (BINDING_MODELS if seed < 5 else MODELS)[api]
    is_llama = api == "converse" and seed == 7  # It takes no cache points, and no text beside a call or a result.
    model = "meta.llama3-3-70b-instruct-v1:0" if is_llama else model
    talk = talk_in(api, said[0], model=model)
    session, last, outputs = Session(talk, Context(**options), window=10**7), None, []
    for _ in range(40):
        now[0] += rng.choice([5] * 9 + [4_000])
        if store and rng.random() < 0.1:
            session.context = Context(**options)  # A restart.
        if api in ("messages", "converse") and seed % 3 == 0:
            mark_like_a_client(talk)
        body, reply = talk.body, random_reply(rng)
        reply = Reply("" if reply.calls else reply.text, reply.calls) if is_llama else reply
        results = [random_result(rng) for _ in reply.calls]
        sent = session.step(reply, *results, pins=["Never touch production."])  # Valid, and the history unchanged.
        account, view = session.prepared.account, text_of(sent)

        assert count_request(read_request(sent)) <= account.tokens <= budget
        assert violations(read_request(sent)) == []
        assert [words for words in [*said, "Never touch production."] if words not in view] == []
        if last and not account.cut:
            items = without_markers([*last[talk.field], 0])[:-1]
            assert without_markers([*sent[talk.field], 0])[: len(items)] == items
            assert [sent.get(name) for name in TOOL_FIELDS] == [last.get(name) for name in TOOL_FIELDS]
        assert session.context.prepare(json.loads(json.dumps(body)), pins=["Never touch production."]) == sent

        explanation = session.context.explain(body)
        assert sum(explanation.account.regions.values()) == account.tokens
        originals = [entry for entry in explanation.entries if entry.state != "added"]
        assert [entry.index for entry in originals] == list(range(len(read_request(body).messages)))
        for handle in rng.sample(found := HANDLE.findall(view), min(3, len(found))):
            assert "client itself has removed" not in session.context.recall(body, handle=handle)

        outputs += results
        if not reply.calls:
            said.append(f"Now do part {len(said)}, with limit {rng.randrange(10**6)}.")
            talk.say(said[-1])
            if seed < 5 and api not in CLOUD_MODELS and rng.random() < 0.3:
                talk.say("Reminder: the sandbox is read-only.", "system")
        last = sent
    assert account.cuts >= 2
    history = session.context.session(talk.body).draft.conversation.history
    recalled = {session.context.recall(talk.body, handle=each.handle) for each in history.segments}
    assert recalled >= set(outputs)
