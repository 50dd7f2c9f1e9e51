"""Runs the commands of docs/figures.md that need no model, and looks for their results on that page.

A failure means that the page is out of date, or that a change has made Foveal worse. Timings and the install's size
depend on the machine, and are not tested. Nor are the figures of scorers that are not in this repository. The table of
savings is tested in tests/clients/test_money.py.
"""

import json
import lzma
import re
import shlex
from pathlib import Path

import pytest

from benchmarks import counting, search
from benchmarks.run import Run
from foveal import Context
from foveal.cli import main
from foveal.measure.rates import Rate
from tests.connect import test_long_runs as long_runs
from tests.context.test_deferral import github_talk
from tests.support.figures import assert_stated, beside
from tests.support.outside import DATA, embedding_model, shared_data

ROOT = Path(__file__).parents[1]
REPLAY = "foveal replay DATA/conversations --policy foveal,lossless,summary,clear,window"
COMPRESS = "foveal eval compress --trials 12"


@pytest.fixture
def output_of(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command, *flags):
        assert main([*shlex.split(command.replace("DATA", shlex.quote(str(DATA))))[1:], *flags, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def rates(card, metric):
    return [Rate(**each["rate"]) for each in card["figures"] if each["metric"] == metric]


def counted(rate):
    return f"{rate.hits} of {rate.trials}"


def test_facts_in_view(output_of):
    command = "foveal probe --stories 5"
    rows = output_of(command, "--policy=foveal,clear,window", "--policies-only")["retention"]["conditions"]
    ours, clear, window = (rows[name]["in_view"] for name in ("foveal", "clear", "window"))
    against = (f"{clear['hits']} with `clear`", f"{window['hits'] or 'none'} with `window`")
    assert_stated(command, f"{ours['hits']} of {ours['trials']}", *against)


def test_select(output_of):
    card = output_of(command := "foveal eval select")
    precisions = [rate.value for rate in rates(card, "retrieval precision")]
    spread = f"{min(precisions):.0%} to {max(precisions):.0%}"
    assert_stated(command, *map(counted, rates(card, "retrieval recall")), spread)


def test_select_by_meaning(output_of, monkeypatch):
    assert embedding_model()
    monkeypatch.delenv("FOVEAL_SEMANTIC")
    card = output_of(command := "foveal eval select")
    assert_stated(command, f"it finds {counted(min(rates(card, 'retrieval recall'), key=lambda rate: rate.value))}")
    assert card["verdict"]["passes"] == ("and so fails" not in beside(command))


@pytest.mark.outside  # It needs nothing, but 36 long histories are too slow for the quick tests.
@pytest.mark.parametrize("fixtures", ["", "tests/measure/suites/set-aside.toml"], ids=["built in", "set aside"])
def test_compress(output_of, fixtures):
    card = output_of(COMPRESS, *(["--fixtures", str(ROOT / fixtures)] if fixtures else []))
    kept = [f"all {rate.trials}" if rate.value == 1 else counted(rate) for rate in rates(card, "kept")]
    dropped = sum(rates(card, "dropped"), Rate())
    assert_stated(COMPRESS, *kept, f"{dropped.hits or 'none'} of the {dropped.trials}", *filter(None, [fixtures]))
    if not fixtures:
        removed = [each["value"] for each in card["figures"] if each["metric"] == "removed"]
        assert_stated(COMPRESS, f"{sum(removed) / len(removed):.0%}")
    assert card["verdict"]["passes"] == ("Foveal fails" not in beside(COMPRESS))


@pytest.mark.outside  # Too slow for the quick tests, which run fewer turns.
def test_long_runs(monkeypatch, capsys):
    """One of the runs. Its sizes vary with when the summaries arrive, so only the counts are tested."""
    monkeypatch.setattr(long_runs, "TURNS", 200)
    long_runs.test_a_long_run_stays_valid_cached_and_under_its_budget("chat", "wrap", False)
    assert_stated("tests/connect/test_long_runs.py", *capsys.readouterr().out.split(", ")[:2])


def test_deferred_tools():
    body = github_talk("chat", "gpt-5").body
    few, every = (
        each.explain(body).account.regions["tools"] for each in (Context(defer_tools=True), Context(policy="full"))
    )
    assert_stated("defer_tools", f"{len(body['tools'])} tools", f"{round(few, -2):,} of {round(every, -2):,}")


@pytest.mark.parametrize("flag", ["", "--keep-warm", "--no-summary"])
def test_the_bill_at_default_settings(output_of, flag):
    assert shared_data("conversations/*")
    found = output_of(f"{REPLAY.partition(' --policy')[0]} --policy foveal {flag}" if flag else REPLAY)
    for row in (row for row in found["policies"] if row["policy"] != "full"):
        name = f"`{row['policy']}`" + f", with `{flag}`" * bool(flag)
        bill = "≈" * row["is_estimate"] + f"{row['bill_ratio']:.2f}"
        kept = "" if row["kept_share"] is None else f"{row['kept_share']:.0%} "
        assert_stated(REPLAY, f"| {name} | {bill} | {row['extra_calls']} | {row['over']} | {kept}|")
    assert_stated(REPLAY, str(len(found["conversations"])), f"{found['policies'][0]['calls']:,} calls")
    if flag != "--no-summary":
        assert_stated(REPLAY, f"{found['worst']['bill_ratio']:.2f}")


def test_a_folders_saving(output_of):
    assert shared_data("conversations/*")
    saving = output_of("foveal report DATA/conversations")["saving"]
    assert_stated("The estimate from sizes", f"gives {1 - saving['saved']['tokens'] / saving['whole']['tokens']:.2f}")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("MetaTool", "tools-metatool"),
        ("LiveMCPBench", "tools-livemcpbench"),
        ("RealMem 1", "memory-realmem-1"),
        ("RealMem 2", "memory-realmem-2"),
    ],
)
def test_search_by_words(name, file, monkeypatch, capsys):
    monkeypatch.delitem(search.SYSTEMS, "semantic")  # It needs a model.
    search.quality({name: json.loads(lzma.decompress(shared_data(f"retrieval/{file}.json.xz")[0].read_bytes()))})
    cells = "{} ({}) | {} ({})".format(*re.findall(r"0\.\d+", capsys.readouterr().out))
    assert_stated("python -m benchmarks DATA search", f"| {name} | {cells} |")


def test_counts(capsys):
    assert shared_data("logs/*")
    counting.main(Run(DATA, quick=False, every=1, peers=(), headroom=None, memory_server=None))
    _, calls, median, _, worst, _ = capsys.readouterr().out.splitlines()[-1].split()
    assert_stated("python -m benchmarks DATA counting", f"{int(calls):,} calls", median, f"{float(worst[:-1]):.1f}%")
