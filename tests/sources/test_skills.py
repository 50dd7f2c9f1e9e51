import re

import pytest

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources.base import Caller
from foveal.sources.skills import Skills
from tests.support.trees import plant


def skill(name, description, text="Steps."):
    return {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: {description}\n---\n{text}\n"}


def load(skills, room=4_000, **arguments):
    return skills.tools()[0].run(arguments, Caller(room=room))


def test_only_name_and_description_show_until_loaded(tmp_path):
    skills = Skills(plant(tmp_path, skill("deploy", "Use when: shipping.", "Run ship.sh") | {"deploy/ref/a.md": "A"}))
    assert skills.brief("", Caller()).text.endswith("\n- deploy: Use when: shipping.")
    assert load(skills, name="deploy") == "Run ship.sh\n[Its other files: ref/a.md]"
    assert load(skills, name="deploy", file="ref/a.md") == "A"


def test_a_skill_serves_no_file_outside_its_folder(tmp_path):
    skills = Skills(plant(tmp_path, skill("a", "A") | {"secret": "SECRET"}))
    (tmp_path / "a/link").symlink_to(tmp_path / "secret")
    for file in ("../secret", str(tmp_path / "secret"), "link"):
        with pytest.raises(InputError, match="outside"):
            load(skills, name="a", file=file)


def test_a_skill_neither_lists_nor_serves_its_hidden_files(tmp_path):
    skills = Skills(plant(tmp_path, skill("a", "A") | {"a/.env": "SECRET", "a/.keys/one": "SECRET"}))
    assert load(skills, name="a") == "Steps."
    for file in (".env", ".keys/one"):
        with pytest.raises(InputError, match="hidden"):
            load(skills, name="a", file=file)


def test_front_matter_pasted_from_a_web_page_is_read(tmp_path):
    (found,) = Skills(plant(tmp_path, {"a/SKILL.md": "---\ndescription:\xa0Ship\xa0it\n---\nSteps."}))
    assert (found.name, found.description) == ("a", "Ship it")


def test_a_broken_skill_is_reported_and_the_rest_load(tmp_path):
    skills = Skills(plant(tmp_path, skill("good", ">\n  Two\n  lines") | {"bad/SKILL.md": "# No front matter"}))
    assert [(each.name, each.description) for each in skills] == [("good", "Two lines")]
    assert "`description:`" in skills.problems[0]


def test_linked_skills_are_found_and_the_later_folder_wins(tmp_path):
    plant(tmp_path / "user", skill("a", "User's"))
    plant(tmp_path / "store", skill("a", "Project's"))
    (tmp_path / "project").mkdir()
    (tmp_path / "project/a").symlink_to(tmp_path / "store/a")
    assert [each.description for each in Skills(tmp_path / "user", tmp_path / "project")] == ["Project's"]


def test_under_pressure_matching_skills_stay_and_the_rest_can_be_found(tmp_path):
    for number in range(60):
        plant(tmp_path, skill(f"chore{number}", f"Routine chore of kind {number}"))
    skills = Skills(plant(tmp_path, skill("zebra", "Rotate database credentials")))
    briefing = skills.brief("rotate the credentials", Caller(room=120))
    assert count_text(briefing.text) <= 120
    assert "- zebra:" in briefing.text
    assert briefing.text.count("\n- ") + len(briefing.left_out) == 61
    assert load(skills, name="database").endswith("these:\n- zebra: Rotate database credentials")


def test_a_long_skill_comes_whole_in_pages(tmp_path):
    text = "\n".join(f"Step {number}: do the thing." for number in range(200))
    skills, pages, first = Skills(plant(tmp_path, skill("long", "Long", text))), [], 1
    while first:
        pages.append(load(skills, 300, name="long", first=first))
        first = (found := re.search(r"first=(\d+)]$", pages[-1])) and found[1]
    assert max(map(count_text, pages)) <= 300
    assert re.sub(r"\n\[.*not shown.*]", "", "\n".join(pages)) == text


@pytest.mark.parametrize(("arguments", "cause"), [({}, "`name`"), ({"name": "a", "path": "x"}, "not 'path'")])
def test_wrong_arguments_are_named(tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        load(Skills(plant(tmp_path, skill("a", "A"))), **arguments)
