"""One scripted job with Foveal and without: the saving that Foveal claims, against the stand-in's two bills.

An observer takes a summary to arrive before the next call. Live, that is a race, so here each call waits for it.
"""

import re
import sys
from functools import partial
from itertools import pairwise

import pytest

from foveal import Context, Meter, wrap
from foveal.meter.models import price
from foveal.wire.model import Usage
from tests.clients.isolation import isolated
from tests.clients.programs import run
from tests.clients.test_codex import OWN_PROVIDER, READS, SETTINGS, configure
from tests.connect.harness import Agent, client_for, file_text, settle
from tests.support.figures import percentages_in
from tests.support.outside import claude_code, program
from tests.support.provider import Call, Provider, Reply

SUMMARY = "The crates were weighed. " * 400  # 2,500 tokens, which is neither size that Foveal assumes.
MARKED = {"cache_control": {"type": "ephemeral"}}
PATIENT_FOVEAL = """
import runpy
from unittest.mock import patch
from foveal.context.session import Session

with patch.object(Session, "must_cut", return_value=True):  # A call that must cut waits for a summary under way.
    runpy.run_module("foveal", run_name="__main__")
"""


def job(read, parts, *, stops_at=None):
    """The provider's script: it reads each part once, and writes a summary when the client compacts."""
    steps = [Reply(calls=[read(part)]) for part in range(parts)]
    if stops_at:
        steps.insert(stops_at, Reply("Shall I go on?"))

    def script(request):
        is_compacting = '"compaction"' in request.headers.get("x-codex-turn-metadata", "")
        if is_compacting or "<summary>" in str(request.items[-2:]):
            return f"<summary>{SUMMARY}</summary>" if request.api == "messages" else SUMMARY
        return steps.pop(0) if steps and request.tools else "Done."

    return script


def provider_for(script):
    return Provider(script, summarise=lambda _: SUMMARY, window=10**6)


def bill(provider):
    usages = ((each.request.body["model"], each.usage) for each in (*provider.log, *provider.summaries))
    return sum(price(model, Usage(u.input, u.output, u.cached, u.written)) for model, u in usages)


def check(claimed, ours, alone, row, *, observing=False):
    """`claimed` is the bill with Foveal and the one without. `row` names the job in docs/figures.md, if it is there."""
    said, real = 1 - claimed[0] / claimed[1], 1 - bill(ours) / bill(alone)
    print(f"claimed {said:.1%}, real {real:.1%}: {claimed} against {bill(ours):.2f} and {bill(alone):.2f}")
    assert compacted(ours), "Foveal made no cut"
    assert 100 * abs(said - real) <= (5 if observing else 3)
    if row:
        published = percentages_in(row)
        assert [100 * real, 100 * said] == pytest.approx([published[0], published[1 + observing]], abs=2)


def compacted(provider):
    return any(after.usage.input < before.usage.input / 2 for before, after in pairwise(provider.log))


def write_parts(folder, parts, length):
    """Each has `length` lines. A longer path may bring a cut one call forward, which the tolerances must allow for."""
    for part in range(parts):
        lines = (
            f"crate {part}-{n} weighs {(n * 37 + part) % 101} kilos and is stowed on deck {n % 7}"
            for n in range(length)
        )
        (folder / f"part{part}.txt").write_text("\n".join(lines))


def through_foveal(script, folder, commands, *flags):
    """Each command gets a proxy of its own. Returns the provider, and the sums of what the exit lines claim."""
    with provider_for(script) as provider:
        serve = [sys.executable, "-c", PATIENT_FOVEAL, "serve", "--upstream", provider.url, *flags, "--"]
        said = "".join(run([*serve, *command], folder).stderr for command in commands)
    amounts = re.findall(r"\$([\d.]+) in place of \$([\d.]*\d)", said)
    assert len(amounts) == len(commands), said
    print(*(line for line in said.splitlines() if line.startswith("foveal:")), sep="\n")
    return provider, [sum(map(float, column)) for column in zip(*amounts, strict=True)]


@pytest.mark.parametrize("restarts", [False, True])
@isolated
def test_claude_code_past_its_compaction_threshold(tmp_path, restarts):
    write_parts(tmp_path, 40, 468)
    claude = [claude_code(), "--permission-mode=default", "--model=claude-sonnet-4-6", "-p"]
    commands = [[*claude, "Read the parts."], *[[*claude, "--continue", "Go on."]] * restarts]
    read = lambda part: Call("Read", {"file_path": f"{tmp_path}/part{part}.txt"})  # noqa: E731
    script = partial(job, read, 40, stops_at=30 * restarts)
    with provider_for(script()) as alone:
        for command in commands:
            run(command, tmp_path, ANTHROPIC_BASE_URL=alone.url)
    assert compacted(alone)
    ours, claimed = through_foveal(script(), tmp_path, commands)
    check(claimed, ours, alone, row := "Claude Code" + ", with a restart" * restarts)
    if not restarts:
        check(through_foveal(script(), tmp_path, commands, "--observe")[1], ours, alone, row, observing=True)


@isolated
def test_codex_past_its_compaction_threshold(tmp_path):
    write_parts(tmp_path, 50, 486)
    configure(SETTINGS + OWN_PROVIDER)  # As a provider of the user's own, whose compaction is a plain request.
    flags = "--json --skip-git-repo-check -s danger-full-access -c model_providers.foveal.base_url=$OPENAI_BASE_URL"
    codex = ["sh", "-c", f"{program('codex')} exec {flags} 'Read the parts.'"]
    script = partial(job, lambda part: READS["gpt-6.3-astra"](f"part{part}.txt"), 50)
    with provider_for(script()) as alone:
        run(codex, tmp_path, OPENAI_BASE_URL=f"{alone.url}/v1")
    assert compacted(alone)
    ours, claimed = through_foveal(script(), tmp_path, [codex])
    check(claimed, ours, alone, "Codex")
    check(through_foveal(script(), tmp_path, [codex], "--observe")[1], ours, alone, "Codex", observing=True)


@pytest.mark.parametrize(
    ("api", "fields", "runs", "row"),
    [
        pytest.param("messages", {}, 1, "An SDK without", id="no markers"),
        pytest.param("messages", MARKED, 1, "An SDK with cache markers", id="markers"),
        pytest.param("messages", MARKED, 3, "", id="restarts"),
        pytest.param(
            "messages", {"system": [{"type": "text", "text": "Be careful. " * 999, **MARKED}]}, 1, "", id="system"
        ),
        pytest.param("chat", {}, 1, "", id="automatic"),
    ],
)
def test_an_sdk_client(tmp_path, api, fields, runs, row):
    def work(**options):
        """Returns the provider, and what Foveal claims if there are `options` for it."""
        with provider_for(job(lambda part: Call("read", {"path": f"f{part}.py"}), 45)) as provider:
            agent, claimed = Agent(None, api, read=partial(file_text, lines=200)), [0, 0]
            agent.history.append({"role": "user", "content": "Read the files."})
            for _ in range(runs):
                with Context(50_000, tmp_path / f"{len(options)}.db") as context:
                    client, meter = client_for(api, provider.url), Meter()
                    agent.client = wrap(client, context=context, meter=meter, **options) if options else client
                    for _ in range(45 // runs):
                        agent.step(**fields)
                        settle(context)
                net = meter.totals().net
                claimed = [claimed[0] + net.with_foveal, claimed[1] + net.without_foveal]
        return provider, claimed

    (alone, _), (ours, claimed) = work(), work(scope="")
    assert claimed[0] == pytest.approx(bill(ours))
    check(claimed, ours, alone, row)
    if runs == 1:
        check(work(scope="", observe=True)[1], ours, alone, row, observing=True)
