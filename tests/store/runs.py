"""What the tests run on a store: an agent with bound reasoning, cuts and hidden recalls; processes; threads."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

from foveal.connect.wrap import wrap
from tests.connect.harness import Agent, client_for
from tests.support.provider import Call, Provider, Reply

BUDGET = 6_000
CEILING = BUDGET * 1.05
"""By the provider's count, which Foveal's only estimates."""
DAY = 86_400


def script(request):
    n = request.number
    read, recall = Call("read", {"path": f"f{n}.py"}), Call("recall", {"query": "value_f1_7"})
    if n % 5 == 2:
        return Reply(calls=[recall] if n % 2 else [recall, read], reasoning="I saw that before.")
    return Reply(calls=[read], reasoning=f"Step {n}.")


def broken_prefixes(log):
    """The calls whose history does not start with the last call's, cache markers aside."""
    sent = [_unmarked([each.request.body["tools"], *each.request.items]) for each in log]
    return [at for at, (before, after) in enumerate(pairwise(sent), 1) if after[: len(before)] != before]


def _unmarked(value):
    if isinstance(value, dict):
        content = value.get("content")
        value = value | {"content": [{"type": "text", "text": content}]} if isinstance(content, str) else value
        return {name: _unmarked(inner) for name, inner in value.items() if name != "cache_control"}
    return [_unmarked(inner) for inner in value] if isinstance(value, list) else value


class Run:
    def __init__(self, provider, task, scope):
        self.provider, self.scope, self.rounds = provider, scope, []
        self.call = self.rounds.append  # Makes this the tracer.
        self._client = client_for("messages", provider.url)
        self._history = [{"role": "user", "content": task}]

    def steps(self, context, count):
        """Returns the faults that these calls reported."""
        before = len(self.rounds)
        client = wrap(self._client, context=context, tracer=self, scope=self.scope, summary=False)
        for _ in range(count):
            Agent(client, "messages", history=self._history).step()
        return [each.account.fault for each in self.rounds[before:] if each.account.fault]

    @property
    def cuts(self):
        return [at for at, each in enumerate(self.rounds) if each.account.cut]

    def assert_fits(self):
        assert self.provider.log[-1].status == 200
        assert max(each.usage.input for each in self.provider.log) <= CEILING

    def assert_unbroken(self):
        self.assert_fits()
        assert self.provider.rejections == []
        assert self.rounds[-1].account.cuts == len(self.cuts) > 0, "the count starts again if decisions were lost"
        assert broken_prefixes(self.provider.log) == self.cuts


@contextmanager
def running(task="Read every file.", scope=""):
    with Provider(script, window=10 * BUDGET) as provider:
        yield Run(provider, task, scope)


@contextmanager
def process(*words, **pipes):
    """Python with an emptied environment, killed at the end of the block."""
    home = os.environ["HOME"]
    options = {"env": {"HOME": home, "FOVEAL_SEMANTIC": "0"}, "cwd": home, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *words], **options | pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def together(count, function):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda number: (barrier.wait(), function(number))[1], range(count)))
