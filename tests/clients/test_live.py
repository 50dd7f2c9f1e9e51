"""The money that Foveal shows, with the real Claude Code behind the proxy.

A summary is written beside the agent's calls, so which call it reaches is a race, which moves the bill by several
points. The job leaves no race: the call after each request for a summary is over the budget, and so waits for it.
"""

import re
from itertools import count, islice
from typing import NamedTuple

import pytest

from foveal.meter.models import price
from foveal.wire.model import Usage
from tests.clients.isolation import isolated
from tests.clients.programs import FOVEAL, run
from tests.clients.task import PROMPT, RECALL
from tests.clients.test_claude import BUDGET, cat
from tests.support.outside import claude_code
from tests.support.provider import Provider, Reply

MARKUP = "<img src=x onerror=alert(1)></script> Weigh in stone & pounds."
SUMMARY = "The crates were weighed. " * 320  # As large as an observer assumes: here that decides the bill.


def command(upstream, *flags, prompt=PROMPT):
    claude = [claude_code(), "-p", prompt, "--permission-mode=default", "--allowedTools=Bash"]
    return [*FOVEAL, "serve", f"--budget={BUDGET}", "--upstream", upstream, *flags, "--", *claude]


def write_parts(folder, parts):
    """Every third brings the view to about 28,000 tokens, halfway between asking for a summary and having to cut."""
    for part in range(parts):
        lines = (
            f"crate {part}-{n} weighs {(n * 37 + part) % 101} kilos and is stowed on deck {n % 7}" for n in count()
        )
        (folder / f"part{part}.txt").write_text("\n".join(islice(lines, 385 if part else 555)))


def reading(parts):
    """The same work with Foveal and without. Where it can, the model also looks something up, once."""
    steps, recalls = [cat(f"part{part}.txt") for part in range(parts)], [RECALL]

    def script(request):
        if len(steps) == 1 and recalls and "recall" in request.tools:
            return Reply(calls=[recalls.pop()], reasoning="I should look.")
        return Reply(calls=[steps.pop(0)], reasoning="On we go.") if steps else Reply("Done.")

    return script


class Shown(NamedTuple):
    ours: float
    whole: float
    ratio: float
    said: str


def billed(folder, parts, *flags):
    """What the provider charged, and what Foveal showed."""
    with Provider(reading(parts), summarise=lambda _: SUMMARY) as provider:
        said = run(command(provider.url, *flags), folder).stderr
    bills = [
        price(each.response["model"], Usage(used.input, used.output, used.cached, used.written))
        for each in (*provider.log, *provider.summaries)
        if (used := each.usage)
    ]
    ours, whole, change, way = re.search(r"\$([\d.]+) in place of \$([\d.]+), <?(\d+)% (more|less)", said).groups()
    return sum(bills), Shown(float(ours), float(whole), 1 + int(change) / (100 if way == "more" else -100), said)


@pytest.mark.parametrize(("parts", "flags"), [(5, []), (14, []), (14, ["--no-summary"])])
@isolated
def test_the_money_is_what_the_provider_bills_and_an_observer_predicts_it(tmp_path, parts, flags):
    write_parts(tmp_path, parts)
    paid, live = billed(tmp_path, parts, *flags)
    paid_without, observed = billed(tmp_path, parts, *flags, "--observe")
    assert (live.ours, observed.whole) == pytest.approx((paid, paid_without), abs=0.005)  # They are shown in cents.
    assert live.ratio == pytest.approx(paid / paid_without, rel=0.02)
    assert observed.ratio == pytest.approx(paid / paid_without, abs=0.05)
    assert ("% more than without" in live.said) == (paid > paid_without) == (not flags)
