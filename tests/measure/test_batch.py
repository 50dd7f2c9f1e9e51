import operator
import pickle

import pytest

from foveal.cli import main
from foveal.errors import InputError
from foveal.measure.batch import map_logs
from tests.support.logs import (
    claude_session,
    count_input,
    die_on_bad,
    reply_row,
    text,
    user_row,
    write_json,
    write_lines,
)


@pytest.fixture
def paths(tmp_path):
    fork = [*claude_session(), user_row("u3", "a2", "More"), reply_row("a3", "u3", "m3", text("Ok"), 450)]
    return [
        write_lines(tmp_path / "first.jsonl", claude_session()),
        write_lines(tmp_path / "broken.jsonl", [*claude_session(), {"type": "user"}]),
        write_json(tmp_path / "package.json", {"name": "no log"}),
        write_lines(tmp_path / "fork.jsonl", fork),
        write_lines(tmp_path / "copy.jsonl", claude_session()),
        write_lines(tmp_path / "other.jsonl", claude_session("other")),
    ]


def test_each_call_counts_once_and_a_bad_file_stops_nothing(paths):
    outcomes = list(map_logs(count_input, paths, workers=1))
    assert [outcome.value for outcome in outcomes] == [300, None, None, 450, None, 300]
    assert [outcome.harmless for outcome in outcomes if outcome.problem] == [False, True, True]
    assert "broken.jsonl, line 5: message is missing" in outcomes[1].problem


def test_cores_give_the_same_results(paths):
    assert list(map_logs(count_input, paths, workers=2)) == list(map_logs(count_input, paths, workers=1))


def test_a_job_that_raises_is_that_files_problem(paths):
    (outcome,) = map_logs(operator.itemgetter(9), paths[:1])
    assert outcome.problem == f"{paths[0]}: IndexError: list index out of range"


def test_a_worker_that_dies_costs_only_its_file(tmp_path):
    paths = [write_lines(tmp_path / f"{name}.jsonl", claude_session(name)) for name in ("one", "bad", "two")]
    outcomes = list(map_logs(die_on_bad, paths, workers=2))
    assert [outcome.value for outcome in outcomes] == [300, None, 300]
    assert "died" in outcomes[1].problem


def test_a_dask_cluster_gives_the_same_results(paths):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", threads_per_worker=1) as cluster:
        with pytest.raises(InputError, match="has no workers"):
            next(map_logs(count_input, paths, dask=cluster.scheduler_address))
        cluster.scale(1)
        cluster.wait_for_workers(1)
        remote = list(map_logs(count_input, paths, dask=cluster.scheduler_address))
    assert remote == list(map_logs(count_input, paths, workers=1))


@pytest.mark.parametrize("command", [["report"], ["replay"], ["tune", "--only", "depth"]], ids=" ".join)
def test_a_commands_job_and_its_results_can_go_between_processes(paths, monkeypatch, capsys, command):
    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def printed():
        assert main([*command, "--json", str(paths[0]), str(paths[-1])]) == 0
        return capsys.readouterr().out

    here = printed()
    monkeypatch.setattr(
        "foveal.measure.batch._on_cores", lambda attempt, paths, _: [sent(sent(attempt)(path)) for path in paths]
    )
    assert printed() == here
