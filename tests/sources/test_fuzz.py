"""A damaged file gives text that can be sent to a model, or an `InputError`, and nothing else."""

from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources.artifacts import Artifact, Artifacts
from foveal.sources.base import Caller
from foveal.sources.instructions import load_instructions
from foveal.sources.knowledge import Knowledge
from foveal.sources.markdown import split_front_matter
from foveal.sources.memory import Memory
from foveal.sources.skills import Skills
from tests.support.mutations import fuzzing, garbled

CALLER = Caller(room=300)
PIECES = [
    *"\n\r\t\0\x0c\x1c\x85\xa0\u2028\ufeff \"'`\\,;|:#@*&!?%-.()[]{}<>$²٣é",
    *("---\n", "```", "<!--", "-->", "<![", "<![x[", "&#", "## ", "- ", "? ", "../", "~/", "!!set ", "sep=", "e999"),
    *(r"\ud83d", r"\U00110000", r"\UFFFFFFFF", r"\0", "9" * 5_000, "x" * 300, "[" * 400, '"' + "y" * 2_000),
]
SETTINGS = '---\nname: "ship"\ndescription: "Release: a build"\ntags: [a, {b: 1.5}]\nmore:\n  - 7\n---\n'
PROSE = "# Rules\nSee @docs/a.md, and `@code`.\n@./b.md\n```\n@c.md\n```\n<!-- @d.md -->\n## Refunds\nNine days.\n"
PAGE = "<!DOCTYPE html><title>T</title>\n<h1>Refunds</h1><script>x</script>\n<p a='b'>Nine &amp; &#65; days</p>"
TABLES = [
    'Sales\n\nitem,price,day\npen,"1,200.50",2024-01-02\n"ink\nblue",$5,2024-01-03\ncap,1e3,\nTotal,2205.5,\n',
    "sep=;\nitem;price\npen;1.200,5\nink;(3)\ncap;4 %\n",
]
NOTES = (
    '# Memory\n<!-- foveal-memory 1 -->\n- Use tabs\n\n## editor\n<!-- {"source":"user","saved":"2024-01-02T03:04:05Z",'
    '"expires":"9999-01-01T00:00:00Z","always":true} -->\nHelix\n\\# kept\n```\n## code\n```\n'
)


@st.composite
def edited(draw, *samples):
    """A sample with up to four short runs replaced by something that means much to a parser."""
    text, random = draw(st.sampled_from(samples)), draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(text))
        text = text[:start] + random.choice(PIECES) + text[start + random.choice([0, 0, 1, 5]) :]
    return draw(garbled(text.encode()))


def is_plain(content):
    """Whether the damage has left text that a person could have typed, which must not be refused."""
    text = content.decode(errors="replace")
    return "\ufffd" not in text and "".join(text.split()).isprintable()


def check(source, *calls):
    """The briefing fits, and it and every answer can be encoded. Returns the answers."""
    assert count_text(source.brief("refunds", CALLER).text.encode().decode()) <= CALLER.room
    answers = []
    for tool in source.tools():
        for arguments in calls:
            with suppress(InputError):
                answers.append(tool.run(arguments, CALLER).encode())
    return answers


@fuzzing
@given(content=edited(SETTINGS + PROSE), imported=edited(SETTINGS + "@../AGENTS.md\n"))
@example(content=b"@" + b"x" * 300 + b".md", imported=b"")
@example(content=(SETTINGS + PROSE).encode(), imported=b"")
def test_instructions(tmp_path, content, imported):
    (tmp_path / "docs").mkdir(exist_ok=True)
    (tmp_path / "docs/a.md").write_bytes(imported)
    (tmp_path / "AGENTS.md").write_bytes(content)
    try:
        instructions = load_instructions(tmp_path, root=tmp_path, global_folders=[])
    except InputError:
        assert not (is_plain(content) and is_plain(imported))
        return
    check(instructions, {"source": "AGENTS.md"})
    if is_plain(content) and content.endswith(b"Nine days.\n") and content.count(b"<!--") == content.count(b"-->"):
        assert "Nine days." in instructions.brief("", Caller(room=50_000)).text


@fuzzing
@given(content=edited(SETTINGS + "Tag it."))
def test_skills(tmp_path, content):
    (tmp_path / "SKILL.md").write_bytes(content)
    skills = Skills(tmp_path)
    assert len(skills) + len(skills.problems) == 1
    check(skills, {"name": "ship"})


@fuzzing
@given(content=edited(*TABLES))
@example(content=TABLES[0].encode())
def test_tables(tmp_path, content):
    (path := tmp_path / "t.csv").write_bytes(content)
    queries = [{}, {"stats": "price"}, {"stats": "item"}, {"stats": "day"}, {"match": "n", "column": "item"}]
    try:
        artifacts = Artifacts(path)
    except InputError:
        assert not is_plain(content)
        return
    answers = check(artifacts, *({"name": "t.csv"} | query for query in queries))
    assert answers or not is_plain(content)


@fuzzing
@given(content=edited(NOTES))
def test_imported_notes_survive_another_export(content):
    with Memory(semantic=False, clock=lambda: 2e9) as first, Memory(semantic=False, clock=lambda: 2e9) as second:
        try:
            first.import_markdown(content.decode(errors="surrogateescape"))
        except InputError:
            assert not first.notes(withheld=True)
            return
        check(first, {"query": "editor"})
        second.import_markdown(first.export_markdown())
        assert second.notes(withheld=True) == first.notes(withheld=True)


@pytest.mark.parametrize(("name", "sample"), [("a.md", PROSE), ("a.html", PAGE)], ids=["markdown", "html"])
@fuzzing
@given(data=st.data())
def test_documents(tmp_path, name, sample, data):
    (tmp_path / name).write_bytes(data.draw(edited(sample)))
    knowledge = Knowledge(tmp_path, semantic=False)
    assert all(knowledge.open(passage.id) == passage for passage in knowledge.passages())
    check(knowledge, {"query": "refunds"}, {"id": name})


@pytest.mark.parametrize(
    ("value", "reason"),
    [(r'"\U00110000"', "not valid YAML"), (r'"\UFFFFFFFF"', "not valid YAML"), ("[" * 400 + "]" * 400, "nested")],
    ids=["beyond Unicode", "beyond an integer", "deep"],
)
def test_unreadable_front_matter_is_refused(value, reason):
    with pytest.raises(InputError, match=reason):
        split_front_matter(f"---\nname: {value}\n---\n")


def test_escaped_surrogates_become_text():
    settings, _ = split_front_matter('---\nhalf: "\\ud83d"\npair: "\\ud83d\\ude00"\n---\n')
    assert settings == {"half": "\ufffd", "pair": "\U0001f600"}


def test_odd_markup_does_not_cost_the_other_documents(tmp_path):
    (tmp_path / "a.html").write_text("<p>Nine <![x[ y ]]><![ >days</p>")
    (tmp_path / "b.html").write_text(f"&#{'9' * 5_000};")
    knowledge = Knowledge(tmp_path, semantic=False)
    assert [passage.text for passage in knowledge.passages()] == ["Nine days"]
    assert "character reference" in knowledge.skipped["b.html"]


@pytest.mark.parametrize("ending", ["", "x"])
def test_an_endless_run_of_digits_is_not_a_number(ending):
    figures = Artifact("t.csv", f"a,b\n1,2\n3,4\n5,{'9' * 1_100_000}{ending}").statistics("b")
    assert "sum 6" in figures
    assert "left out: 1" in figures
