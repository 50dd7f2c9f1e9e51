"""A view is made from its own request, however alike the conversations in a scope are.

Several users share one store, through two replicas that restart. Their conversations open alike and get the same
replies, with the same call ids. Whatever is one user's own has a word that names them, and the model repeats every such
word that it sees: in its summaries, its hidden rounds and its scratchpad.
"""

import json
import random
import re

import pytest

from foveal import Context, Memory, Pin
from foveal.context import edits, lineage, records, splices
from foveal.store.decisions import MemoryStore
from tests.support.conversations import Talk, bulk

MARK = re.compile(r"USER\d[A-Z]+\d+")
BUDGET, STEPS = 3_000, 70


def marks(value):
    return set(MARK.findall(json.dumps(value)))


class User:
    def __init__(self, number, chance):
        self.name, self.chance, self.made = f"USER{number}", chance, 0
        self.where = {"conversation": f"id{number}"} if chance.random() < 0.3 else {}
        self.talk = Talk("chat", "Hi", system=self.word("PROMPT") if chance.random() < 0.3 else "Help.")
        self.pins, self.repeats_pins = [self.word("PIN")] * (chance.random() < 0.6), chance.random() < 0.5
        self.alike_for, self.last = chance.choice([0, 1, 3, 12]), None

    def word(self, kind):
        self.made += 1
        return f"{self.name}{kind}{self.made}"

    def go_on(self, *, with_tools):
        number = len(self.talk.items)
        said = bulk(12, number) if number // 2 < self.alike_for else f"{self.word('SAID')} failed.\n{bulk(12, number)}"
        self.talk.use("run", {}, said) if with_tools else self.talk.reply("Noted.").say(said)

    def edit(self):
        items, how = self.talk.items, self.chance.choice(["clear", "drop", "rewind"])
        if len(items) < 7:
            return
        at = self.chance.randrange(2, len(items) - 4, 2)
        if how == "clear":
            items[at] = {**items[at], "content": "[cleared]"}
        else:
            del items[at - 1 : at + 1 if how == "drop" else None]


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.store, self.sources = MemoryStore(), [Memory(semantic=False)] * (chance.random() < 0.5)
        self.users, self.with_tools = [User(number, chance) for number in range(3)], chance.random() < 0.7
        self.replicas, self.faults = [self.start(), self.start()], []

    def start(self):
        return Context(BUDGET, self.store, lambda: 1e9, sources=self.sources)

    def run(self):
        for _ in range(STEPS):
            user, luck = self.chance.choice(self.users), self.chance.random()
            if luck < 0.05:
                self.replicas[self.chance.randrange(2)] = self.start()
            elif luck < 0.12:
                user.edit()
            elif luck < 0.2 or user.last == user.talk.items:
                user.go_on(with_tools=self.with_tools)  # Sometimes more than once between two calls.
            self.call(user, self.chance.choice(self.replicas))
        return self.faults

    def call(self, user, context):
        body, luck = user.talk.body, self.chance.random()
        session = context.session(body, **user.where)
        prepared = session.curate(user.pins if user.pins and (user.repeats_pins or not user.last) else None)
        user.last = list(user.talk.items)
        assert not prepared.account.fault
        seen = self.check(user, prepared.body)
        if luck < 0.1 and (user.where or marks(body)):  # Until two differ, they are one conversation.
            session.pinboard().store([Pin(user.word("PAGE"))])
        elif luck < 0.4 and (request := context.summary_request(body, **user.where)):
            reply = {"role": "assistant", "content": f"So far: {self.check(user, request)}"}
            context.summarised(body, {"choices": [{"message": reply}]}, **user.where)
        elif luck < 0.7:
            self.hidden_round(user, context, seen)

    def hidden_round(self, user, context, seen):
        body, hidden = user.talk.body, Talk("chat")
        saving = ("save_memory", {"key": f"k{len(user.last)}", "text": f"Mind {seen}", "about": "task"})
        asked = self.chance.choice([("recall", {"query": f"failed {seen}"}), saving, ("load_memory", {})])
        self.check(user, result := context.answer(body, hidden.call(*asked), **user.where) or "Unknown.")
        items = json.loads(
            json.dumps(hidden.use(*asked, result).items[1:]).replace("call_2", f"hidden{len(user.last)}")
        )
        user.go_on(with_tools=self.with_tools)
        shown = user.talk.items[-2:-1]
        context.remember(body, shown, items + shown, **user.where)

    def check(self, user, sent):
        """Returns the marked words. None is another's, and with no id, none is from a message that has gone."""
        for word in (found := sorted(marks(sent))):
            has_gone = "SAID" in word and not user.where and word not in marks(user.talk.body)
            if has_gone or not word.startswith(user.name):
                self.faults.append(f"{user.name} was sent {word}")
        return " ".join(found[-12:])


@pytest.mark.parametrize("seed", range(8))
def test_every_marked_word_in_a_view_is_the_conversations_own(seed):
    assert World(seed).run() == []


def anchor_with_its_texts(vault, conversation, record):
    outline = [(entry.role, edits._short(entry)) for entry in conversation.history]
    for place in edits._places(conversation, 0)[-1:]:
        vault.write(place, records.Anchor(record, outline))


@pytest.mark.parametrize(
    ("holder", "name", "careless"),
    [
        (edits, "anchor", anchor_with_its_texts),
        (lineage.Lineages, "_is_first_to_continue", lambda *_, store: True),
        (lineage.Lineages, "_is_continued", lambda *_: False),
        (records.StoredSummary, "serves", lambda *_: True),
        (splices, "_is_unique", lambda _: True),
    ],
    ids=["a ledger goes by looks", "any fork inherits", "any repeat is a retry", "any summary", "any hidden round"],
)
def test_the_property_fails_without_each_rule(holder, name, careless, monkeypatch):
    monkeypatch.setattr(holder, name, careless)
    assert any(World(seed).run() for seed in range(200))
