"""Each recipe of the manual, as it is printed, does the scripted task."""

import pytest

from tests.clients.isolation import ROOT, isolated
from tests.clients.programs import examples, run_example, serving
from tests.clients.task import ANSWER, Task, check_run, write_parts
from tests.support.provider import Call, Provider

BUDGET = 20_000  # As in the recipes.


@pytest.mark.parametrize("framework", ["LangChain", "LangGraph", "Pydantic AI", "OpenAI Agents"])
@isolated
def test_a_recipe_finishes_a_task_with_cuts_and_a_recall(framework, tmp_path):
    write_parts(tmp_path)
    recipe = examples((ROOT / "docs" / "frameworks.md").read_text().partition(f"\n## {framework}\n")[2])[0]
    task = Task(lambda path: Call("read_file", {"path": path}))
    with Provider(task) as provider, serving(provider.url, f"--budget={BUDGET}") as proxy:
        printed = run_example(recipe, tmp_path, provider.url, proxy)
    check_run(provider.log, BUDGET)
    assert printed == f"Found: {ANSWER}\n"
