"""Each recipe of the manual runs as it is printed."""

from contextlib import nullcontext

import pytest

from tests.clients.isolation import ROOT, isolated
from tests.clients.programs import examples, run_example, serving
from tests.clients.task import ANSWER, Task, check_run, write_parts
from tests.support.provider import Call, Provider

BUDGET = 20_000  # As in the recipes.
SECTIONS = (ROOT / "docs" / "frameworks.md").read_text().split("\n## ")
RECIPES = {section.partition("\n")[0]: "\n".join(examples(section)) for section in SECTIONS if examples(section)}
TOOL, CLAUDE_RECIPE = RECIPES.pop("# Frameworks"), RECIPES.pop("Claude Agent SDK")


@isolated
def test_each_recipe_finishes_a_task_with_cuts_and_a_recall(tmp_path, subtests):
    assert list(RECIPES) == ["LangChain", "LangGraph", "Pydantic AI", "OpenAI Agents"]
    write_parts(tmp_path)
    for framework, recipe in RECIPES.items():
        with subtests.test(framework):
            task = Task(lambda path: Call("read_file", {"path": path}))
            with Provider(task) as provider:
                proxy = serving(provider.url, f"--budget={BUDGET}") if "8484" in recipe else nullcontext("")
                with proxy as url:
                    printed = run_example(TOOL + recipe, tmp_path, provider.url, url)
            check_run(provider.log, BUDGET)
            assert printed == f"Found: {ANSWER}\n"


@pytest.mark.outside  # It starts Claude Code.
@isolated
def test_the_recipe_for_the_claude_agent_sdk_gets_its_answer(tmp_path):
    with Provider() as provider, serving(provider.url) as proxy:
        assert run_example(CLAUDE_RECIPE, tmp_path, provider.url, proxy) == "Done.\n"
    assert provider.rejections == []
