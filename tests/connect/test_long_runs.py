"""Many turns through the real SDKs against the strict provider. `TURNS=200` runs that many, in every combination."""

import os
from itertools import pairwise

import pytest

from foveal.connect.reporter import RelaySetup
from foveal.connect.wrap import wrap
from foveal.context import Context
from foveal.traces.tracer import Tracer
from tests.connect.harness import ALL_APIS, Agent, client_for, proxy_to
from tests.support.provider import Call, Provider, Reply

BUDGET = 8_000
TURNS = int(os.environ.get("TURNS", 45))
KINDS = [(way, stream) for way in ("wrap", "proxy") for stream in (False, True)]
RUNS = [(api, *kind) for at, api in enumerate(ALL_APIS) for kind in (KINDS if TURNS > 45 else [KINDS[at % 4]])]
LEAST_CACHED = {"gemini": 4_096}


def script(request):
    """Reads files, looks back at one now and then (alone, or beside a read), and sometimes reports."""
    n = request.number
    read, recall = Call("read", {"path": f"f{n}.py"}), Call("recall", {"query": f"value_f{n // 17 // 2 * 17 + 1}_7"})
    if n % 17 == 16:
        return Reply("Let me look back." if n % 2 else "", [recall], reasoning="I saw that before.")
    if n % 29 == 28:
        return Reply(calls=[recall, read], reasoning="Both.")
    return Reply(f"Part {n} is done.", reasoning="") if n % 10 == 9 else Reply(calls=[read], reasoning=f"Step {n}.")


class Accounts(Tracer):
    def __init__(self):
        self.rounds = []
        self.call = self.rounds.append


@pytest.mark.parametrize(("api", "way", "stream"), RUNS)
def test_a_long_run_stays_valid_cached_and_under_its_budget(api, way, stream):
    context, accounts = Context(BUDGET), Accounts()
    with (
        Provider(script, window=2 * BUDGET) as provider,
        proxy_to(provider.url, RelaySetup(context, False, [accounts.call])) as proxy,
    ):
        wrapped = wrap(client_for(api, provider.url), context=context, tracer=accounts)
        unsigned = {"bearer": True} if api == "converse" else {}
        agent = Agent(wrapped if way == "wrap" else client_for(api, proxy.url, **unsigned), api, stream)
        seen = agent.ask("Read every file, and say when each part is done.")
        for turn in range(TURNS - 1):
            seen = agent.step() if seen.calls else agent.ask(f"Go on with the next part ({turn}).")
            assert all(name == "read" for _, name, _ in seen.calls)

    log, cuts = provider.log, [bool(each.account.cut) for each in accounts.rounds if not each.purpose]
    assert provider.rejections == []
    assert max(each.usage.input for each in (*log, *provider.summaries)) <= BUDGET
    assert not any(each.account.fault for each in accounts.rounds)
    assert len(log) - TURNS >= TURNS // 20, "hidden rounds"
    assert sum("= compute(57)" in each.request.results[-1] for each in log[17::17]) >= TURNS // 20, "good recalls"
    assert TURNS // 20 <= sum(cuts) <= TURNS / 4
    for (before, after), cut in zip(pairwise(log), cuts[1:], strict=True):
        # Shorter prompts are not cached, and OpenAI rounds down.
        if not cut and before.usage.input >= LEAST_CACHED.get(api, 1_152):
            assert after.usage.cached >= before.usage.input - 128
            assert len(after.dropped) <= len(before.dropped)
    cached = sum(each.usage.cached for each in log) / sum(each.usage.input for each in log)
    print(f"{len(log)} calls, {sum(cuts)} cuts, largest {max(each.usage.input for each in log)}, {cached:.0%} cached")
