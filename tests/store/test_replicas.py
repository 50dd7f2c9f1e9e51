"""Several processes on one store."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from foveal.cli import main
from foveal.sources.memory import Memory
from foveal.traces.records import from_json
from tests.connect.harness import APIS, Agent, body_for, client_for, file_text
from tests.store.runs import BUDGET, CEILING, broken_prefixes, process, script
from tests.support.postgres import PASSWORD
from tests.support.provider import Provider, Stall

TURNS = 60
EXPORT = "SELECT record FROM foveal.traces ORDER BY time"


def serve(upstream, store, *words):
    words = ["--port", "0", "--budget", str(BUDGET), "--upstream", upstream, "--store", store, "--no-summary", *words]
    return process("-m", "foveal", "serve", *words, stderr=subprocess.PIPE)


def url_of(replica):
    return replica.stderr.readline().split()[-1]


@pytest.mark.parametrize("api", APIS)
def test_two_replicas_take_turns_and_one_is_killed_in_mid_call(server, api):
    with Provider(script, window=2 * BUDGET) as provider, ExitStack() as stack:
        replicas = [stack.enter_context(serve(provider.url, server.location)) for _ in range(2)]
        clients = [client_for(api, url_of(replica)) for replica in replicas]
        agent = Agent(clients[0], api, stream=True, history=[{"role": "user", "content": "Read every file."}])
        for turn in range(TURNS):
            agent.client = clients[turn % len(clients)]
            if turn == TURNS * 2 // 3:
                provider.fail(stall := Stall(after=2))
                with ThreadPoolExecutor(1) as thread:
                    attempt = thread.submit(agent.step)
                    assert stall.reached.wait(30)
                    replicas[0].kill()
                    assert attempt.exception()
                interrupted, agent.client = len(provider.log) - 1, clients.pop()
                clients = [agent.client]
            assert [name for _, name, _ in agent.step().calls] == ["read"]
        replicas[1].terminate()
        said = "".join(replica.stderr.read() for replica in replicas)

    log = provider.log
    assert provider.rejections == []
    assert max(each.usage.input for each in log) <= CEILING
    assert log[interrupted].request.body == log[interrupted + 1].request.body, "the retry sends the same"
    assert PASSWORD not in said
    assert "Cannot use" not in said

    # A killed replica may not have written its last traces, so cuts are counted by the survivor's running total.
    traces = [from_json(json.loads(line)) for (line,) in server.sql(EXPORT)]
    assert not any(trace.fault or trace.recovery for trace in traces)
    broken, recalls = broken_prefixes(log), sum(len(trace.recalls) for trace in traces)
    assert len(broken) == traces[-1].cuts >= 3
    assert recalls >= 10
    assert all(len(log[at].dropped) <= len(log[at - 1].dropped) for at in range(1, len(log)) if at not in broken)
    print(f"{api}: {len(log)} calls, {recalls} hidden recalls, {len(broken)} cuts")


def test_one_url_holds_notes_and_traces_too_and_the_export_can_be_reported(server, tmp_path, capsys):
    with Provider() as provider, serve(provider.url, server.location, "--memory") as replica:
        client = client_for("chat", url_of(replica))
        Agent(client, "chat").ask("Hello.")
        [(scope,)] = server.sql("SELECT DISTINCT scope FROM decisions")
        with Memory(server.location) as memory:
            memory.save("Deploys are frozen on Fridays", scope=scope)
        Agent(client, "chat").ask("May I deploy on Friday?")
        replica.terminate()
        assert replica.wait(30) == 0
    assert "frozen on Fridays" in provider.log[1].request.text
    assert [path for path in Path.home().rglob("*") if path.is_file() and path.name != "live.key"] == []

    (export := tmp_path / "traces.jsonl").write_text(server.server.psql(server.location, "-XAtc", EXPORT))
    assert main(["report", str(export), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["calls"]) == 2


RACER = """
import json, os, sys
from foveal import Context
summarise = lambda _: f"Written by process {os.getpid()}."
with Context(int(sys.argv[2]), sys.argv[1], policy="summary", summarise=summarise) as context:
    for line in sys.stdin:
        print(json.dumps(context.prepare(json.loads(line))), flush=True)
"""


def test_processes_that_race_and_would_each_decide_otherwise_send_the_same_bytes(place):
    history, summaries = [{"role": "user", "content": "Read every file."}], set()
    with ExitStack() as stack:
        words = ["-c", RACER, place.location, str(BUDGET)]
        racers = [stack.enter_context(process(*words, stdin=subprocess.PIPE)) for _ in range(2)]
        for turn in range(40):
            history += [
                {"role": "assistant", "content": file_text(f"f{turn}.py")},
                {"role": "user", "content": "Next."},
            ]
            for racer in racers:
                print(json.dumps(body_for("chat", history)), file=racer.stdin, flush=True)
            [sent] = {racer.stdout.readline() for racer in racers}
            summaries.add(tuple(re.findall(r"Written by process \d+", sent)))
    assert len(summaries) >= 2
