"""Every source behind `wrap` and the proxy: within its region, answered out of sight, and kind to the cache."""

from itertools import pairwise

import pytest

from foveal.context import Context
from foveal.curate.settings import Shares
from foveal.sources.artifacts import Artifacts
from foveal.sources.instructions import load_instructions
from foveal.sources.knowledge import Knowledge
from foveal.sources.memory import Memory
from foveal.sources.skills import Skills
from tests.connect.harness import APIS, body_for, connected
from tests.support.provider import Call, Provider, Reply
from tests.support.trees import plant

BUDGET = 20_000
USES = {
    "Root rule 899.": Call("read_instructions", {"source": "AGENTS.md", "first": 901}),
    "Steps of chore 7.": Call("load_skill", {"name": "chore7"}),
    "sum 4498500": Call("read_artifact", {"name": "n.csv", "stats": "n"}),
    "nine days": Call("search_knowledge", {"query": "refund"}),
    "Saved.": Call("save_memory", {"key": "staging", "text": "Staging is on port 9000", "about": "project"}),
    "port 9000": Call("load_memory", {"query": "staging"}),
}


@pytest.fixture
def sources(tmp_path):
    """Together they have several times the config region's share to say."""
    files = {
        f"skills/chore{n}/SKILL.md": f"---\ndescription: Do chore {n}\n---\nSteps of chore {n}." for n in range(150)
    }
    files |= {
        "AGENTS.md": "\n".join(f"Root rule {n}." for n in range(900)),
        "api/AGENTS.md": "The nearest rule.",
        "docs/a.md": "Refunds take nine days.",
        "n.csv": "n,m\n" + "".join(f"{n},x\n" for n in range(3_000)),
    }
    plant(tmp_path, files)
    with Memory(semantic=False) as memory:
        memory.save("Staging is on port 8443")
        yield [
            load_instructions(tmp_path / "api", root=tmp_path),
            Skills(tmp_path / "skills"),
            Artifacts(tmp_path / "n.csv"),
            Knowledge(tmp_path / "docs", semantic=False),
            memory,
        ]


@pytest.mark.parametrize("api", APIS)
def test_together_they_keep_to_the_config_region(sources, api):
    prepared = Context(BUDGET, sources=sources, caps=True).curate(body_for(api, [{"role": "user", "content": "Go."}]))
    assert 0 < prepared.account.regions["config"] <= BUDGET * Shares().config
    assert any(name.startswith("AGENTS.md") for name in prepared.account.left_out)
    assert all(text in str(prepared.body) for text in ("The nearest rule.", "chore0", "n.csv: 3,000 rows"))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("way", ["wrap", "proxy"])
def test_their_tools_are_answered_and_each_request_extends_the_last(sources, way, api, tmp_path):
    def script(request):
        calls = [*USES.values(), Call("read", {"path": "a.py"})]
        return Reply(calls=[calls[request.number]], reasoning="Next.") if request.number < len(calls) else "Done."

    with Provider(script) as provider, connected(way, api, provider.url, Context(BUDGET, sources=sources)) as agent:
        assert [name for _, name, _ in agent.ask("Go.").calls] == ["read"]
        plant(tmp_path, {"n.csv": "n,m\n1,x"})  # What a source would say changes, but what was sent must not.
        assert agent.step().text == "Done."
    assert (provider.rejections, provider.dropped) == ([], [])
    for expected, result in zip(USES, provider.log[-1].request.results, strict=False):
        assert expected in result
    for before, after in pairwise(provider.log):
        assert after.request.text.startswith(before.request.text)
        assert after.request.tools == before.request.tools
        assert before.usage.input - 128 <= after.usage.cached <= after.usage.input <= BUDGET
