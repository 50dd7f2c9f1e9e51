import tarfile
from pathlib import Path

import pytest

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources.base import Caller
from foveal.sources.instructions import load_instructions
from foveal.sources.skills import Skills
from tests.support.outside import shared_data
from tests.support.trees import plant


@pytest.fixture
def project(tmp_path):
    return plant(tmp_path / "project", {".git/HEAD": ""})


def sources(instructions):
    return [passage.source for layer in instructions for passage in layer.passages]


def test_layers_run_from_global_to_the_working_folder(project):
    plant(Path.home(), {".claude/CLAUDE.md": "Be brief."})
    plant(project.parent, {"AGENTS.md": "Above the repository."})
    plant(
        project, {"AGENTS.md": "Root.", "a/AGENT.md": "A.", "a/b/CLAUDE.md": "B.", "a/b/x.py": "", "c/AGENTS.md": "C."}
    )
    loaded = load_instructions(project / "a/b/x.py")
    assert [(layer.source, layer.level) for layer in loaded] == [
        ("~/.claude/CLAUDE.md", "global"),
        ("AGENTS.md", "project"),
        ("a/AGENT.md", "directory"),
        ("a/b/CLAUDE.md", "directory"),
    ]
    assert str(loaded).endswith("[From AGENTS.md]\nRoot.\n\n[From a/AGENT.md]\nA.\n\n[From a/b/CLAUDE.md]\nB.")


def test_a_shared_folder_is_never_taken_for_the_project(tmp_path):
    plant(tmp_path, {"shared/AGENTS.md": "Planted.", "shared/mine/AGENTS.md": "Mine.", "shared/mine/src/x": ""})
    (tmp_path / "shared").chmod(0o1777)
    assert [layer.text for layer in load_instructions(tmp_path / "shared/mine/src")] == ["[From AGENTS.md]\nMine."]


def test_the_most_specific_setting_wins_and_lists_merge(project):
    root = "---\nindent: 4\npython: 3.10\nchecks: [lint, test]\nstyle: {quotes: double, width: 80}\n---\nRoot."
    plant(project, {"AGENTS.md": root, "a/AGENTS.md": "---\nindent: 2\nchecks: [test, e2e]\nstyle: {width: 99}\n---\n"})
    loaded = load_instructions(project / "a")
    style = {"quotes": "double", "width": 99}
    assert loaded.settings == {"indent": 2, "python": "3.10", "checks": ["lint", "test", "e2e"], "style": style}
    assert "indent: 2" in str(loaded)
    assert "indent: 4" not in str(loaded)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("---\na: [1\n---\nRule.", "not valid YAML"), ("---\na: &x [1]\nb: *x\n---\nRule.", "alias")],
)
def test_front_matter_that_is_not_understood_stays_as_prose(project, text, problem):
    loaded = load_instructions(plant(project, {"AGENTS.md": text}))
    assert text in str(loaded)
    assert problem in loaded.problems[0]


def test_a_heading_between_rules_is_not_front_matter(project):
    loaded = load_instructions(plant(project, {"AGENTS.md": "---\n# Title\n---\nRule."}))
    assert "# Title" in str(loaded)
    assert not loaded.problems


def test_imports_keep_their_place_and_name_their_source(project):
    root = "One.\n@docs/a.md\nSee @README and @docs/b\\ c.md, too.\nLast."
    plant(
        project, {"AGENTS.md": root, "docs/a.md": "A.\n@d.md", "docs/d.md": "D.", "docs/b c.md": "B.", "README": "R."}
    )
    (layer,) = load_instructions(project)
    assert [passage.text for passage in layer.passages] == [
        "One.", "A.", "D.", "See @README and @docs/b\\ c.md, too.", "R.", "B.", "Last.",
    ]  # fmt: skip
    assert layer.passages[2].source == "docs/d.md"


def test_code_comments_and_handles_are_not_imports(project):
    text = "`@a.md` me@a.md @scope/package\n```\n@a.md\n```\n~~~\n@a.md\n~~~\n<!-- @a.md -->"
    loaded = load_instructions(plant(project, {"AGENTS.md": text, "a.md": "Imported."}))
    assert (loaded[0].passages[0].text, sources(loaded), loaded.problems) == (text, ["AGENTS.md"], ())


def test_cycles_and_missing_files_are_reported(project):
    loaded = load_instructions(plant(project, {"AGENTS.md": "R\n@a.md\n@gone.md", "a.md": "A\n@AGENTS.md"}))
    assert "cycle (AGENTS.md > a.md > AGENTS.md)" in loaded.problems[0]
    assert "gone.md does not exist" in loaded.problems[1]
    assert str(loaded).count("\nA\n") == 1


def test_a_flood_of_imports_is_cut_short(project):
    loaded = load_instructions(plant(project, {"AGENTS.md": "@a.md\n" * 5_000, "a.md": "A"}))
    assert loaded.problems == ("Only the first 1,000 @words in AGENTS.md were tried as imports.",)


@pytest.mark.parametrize("how", ["copy", "link", "import"])
def test_a_twin_file_is_sent_once(project, how):
    plant(project, {"AGENTS.md": "The rule."})
    if how == "link":
        (project / "CLAUDE.md").symlink_to("AGENTS.md")
    else:
        plant(project, {"CLAUDE.md": "The rule." if how == "copy" else "@AGENTS.md\n"})
    assert sources(load_instructions(project)) == ["AGENTS.md"]


def test_a_project_reaches_nothing_outside_itself(project):
    secret = plant(project.parent, {"secret.md": "SECRET"}) / "secret.md"
    plant(Path.home(), {"secret.md": "SECRET"})
    imports = f"@../secret.md\n@{secret}\n@~/secret.md\n@link.md\n@.env\n@.git/config\n@loop/../link.md"
    plant(project, {"AGENTS.md": imports, ".env": "SECRET", ".git/config": "SECRET"})
    (project / "link.md").symlink_to(secret)
    (project / "loop").symlink_to("loop")
    (project / "CLAUDE.md").symlink_to(secret)
    loaded = load_instructions(project)
    assert "SECRET" not in str(loaded)
    assert len(loaded.problems) == 8


def test_the_users_own_files_may_import_from_anywhere(project):
    plant(Path.home(), {".codex/AGENTS.md": "@~/notes/style.md", "notes/style.md": "Mine."})
    assert sources(load_instructions(project)) == ["~/notes/style.md"]


def test_a_file_saved_on_windows_reads_the_same(project):
    (project / "AGENTS.md").write_bytes(b"\xef\xbb\xbf--- \r\nindent: 2\r\n---\r\nRule.\r\n@docs\\a.md \r\n")
    loaded = load_instructions(plant(project, {"docs/a.md": "A."}))
    assert (loaded.settings, [passage.text for passage in loaded[0].passages]) == ({"indent": 2}, ["Rule.", "A."])


@pytest.mark.parametrize(
    ("content", "cause"), [("é".encode("utf-16"), "UTF-8"), (b"x" * 2**21, "limit")], ids=["utf16", "huge"]
)
def test_an_unreadable_file_is_refused_by_name(project, content, cause):
    (project / "AGENTS.md").write_bytes(content)
    with pytest.raises(InputError, match=f"AGENTS.md .*{cause}"):
        load_instructions(project)


def test_the_least_specific_layer_gives_way_and_can_still_be_read(project):
    def rules(name):
        return "\n".join(f"{name} rule number {number}." for number in range(40))

    plant(project, {"AGENTS.md": rules("Root"), "a/AGENTS.md": rules("Middle"), "a/b/AGENTS.md": rules("Near")})
    loaded = load_instructions(project / "a/b")
    briefing = loaded.brief("", Caller(room=450))
    assert rules("Near") in briefing.text
    assert "Middle rule number 0." in briefing.text
    assert "Root rule" not in briefing.text
    assert briefing.left_out[0] == "AGENTS.md"
    first = int(briefing.left_out[1].removeprefix("a/AGENTS.md from line "))
    rest = loaded.tools()[0].run({"source": "a/AGENTS.md", "first": first}, Caller())
    assert all((line in briefing.text) != (line in rest) for line in rules("Middle").split("\n"))
    assert all(count_text(loaded.fit(room).text) <= room for room in range(0, 900, 7))
    assert loaded.fit(900).text == str(loaded)


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    with tarfile.open(shared_data("instructions.tar.xz")[0]) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_every_public_tree_loads_each_line_once_in_order(public):
    files = [file for name in ("AGENTS.md", "CLAUDE.md") for file in public.rglob(name)]
    assert len(files) == 17
    for file in files:
        top = public / file.relative_to(public).parts[0]
        folders = [folder for folder in reversed(file.parents) if folder.is_relative_to(top)]
        expected = []
        for each in (folder / name for folder in folders for name in ("AGENTS.md", "CLAUDE.md")):
            for line in each.read_text().splitlines() if each.exists() else ():
                if line.startswith("@.claude/"):
                    expected += (top / line[1:]).read_text().split()
                elif line != "@AGENTS.md":
                    expected += line.split()
        loaded = load_instructions(file.parent)
        assert [word for layer in loaded for passage in layer.passages for word in passage.text.split()] == expected
        assert not loaded.problems


def test_the_public_skills_load(public):
    skills = Skills(public / "skills")
    assert [skill.name for skill in skills] == sorted(folder.name for folder in (public / "skills/skills").iterdir())
    assert skills.search("test my web app in a browser")[0].name == "webapp-testing"
    assert all((skill.folder / "SKILL.md").read_text().rstrip().endswith(skill.text) for skill in skills)
