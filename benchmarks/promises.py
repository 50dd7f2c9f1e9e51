"""The six promises, checked from outside on a conversation too long to read whole on every call."""

import copy
import re

from foveal.meter.sizes import count_request
from foveal.wire.formats import read_request
from tests.support.conversations import accepted, text_of, without_markers

GAP = re.compile(r"\[Foveal removed \d+ earlier messages .* recall (h\d{9}\.\.h\d{9})")
USERS_GAP = re.compile(r"\[… \d+ user messages? not shown; recall ([h\d.]+)\]")
SHORT = 1_000  # Characters. A longer message may hold pasted bulk, which is allowed to give way.
ALWAYS_IN_VIEW = 10


class Witness:
    """Raises on any broken promise."""

    def __init__(self, talk, context, budget):
        self.talk, self.context, self.budget = talk, context, budget
        self.said, self.copies, self.sent = [], [], None

    def check_call(self, said):
        talk, last = self.talk, self.sent
        # What opens with a tag is a client's notice or a shell's output.
        self.said += [words for words in said if len(words) < SHORT and not words.lstrip().startswith("<")]
        self.copies += copy.deepcopy(talk.items[len(self.copies) :])
        prepared = self.context.curate(talk.body)
        account, self.sent, view = prepared.account, prepared.body, text_of(prepared.body)
        assert not account.fault
        assert count_request(read_request(self.sent)) <= account.tokens <= self.budget, "fits"
        accepted(talk.api, self.sent)
        newest = [talk.items[0]["content"], *self.said[-ALWAYS_IN_VIEW:]]
        assert all(words in view for words in newest), "keeps what was said"
        if last and not account.cut:
            before, now = ([without_markers(item) for item in body[talk.field]] for body in (last, self.sent))
            assert (now[: len(before)], self.sent["tools"]) == (before, last["tools"]), "keeps the cache"
        assert sum(account.regions.values()) == account.tokens, "explains itself"

    def check_history(self):
        """Returns how many of the user's messages are in view. The others must each have left a handle."""
        body, view = self.talk.body, text_of(self.sent)

        def recalled(handles):
            return "\n".join(self.context.recall(body, handle=handle) for handle in handles)

        given_way = recalled(USERS_GAP.findall(view))
        assert all(words in view or words in given_way for words in self.said), "keeps what was said"
        explained = [entry for entry in self.context.explain(body).entries if entry.state != "added"]
        assert [entry.index for entry in explained] == list(range(len(self.talk.items))), "explains itself"
        assert self.talk.items == self.copies, "loses nothing"
        shortened = [entry.handle for entry in explained if entry.state == "shortened"]
        within_reach = "\n".join([view, recalled([*GAP.findall(view), *shortened])])
        results = [result.text for message in read_request(body).messages for result in message.results]
        assert all(text in within_reach for text in results[::7]), "loses nothing"
        return sum(words in view for words in self.said)
