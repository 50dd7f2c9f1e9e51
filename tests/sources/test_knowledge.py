import re

import pytest

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources.base import Caller
from foveal.sources.knowledge import Knowledge

GUIDE = """\
# Operations

## Backups
Snapshots are taken nightly.

```sh
# not a heading
restore --latest
```

## Refunds
A manager approves amounts over 500.
"""
PDF = b"""%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
4 0 obj<</Length 37>>stream
BT /F 9 Tf (Warranty lasts long)Tj ET
endstream endobj
trailer<</Root 1 0 R/Size 5>>
startxref
0
%%EOF"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "guide.md").write_text(GUIDE)
    return folder


def call(knowledge, name, room=4_000, **arguments):
    return next(tool for tool in knowledge.tools() if tool.definition.name == name).run(arguments, Caller(room=room))


def test_a_passage_can_be_found_cited_and_opened(folder):
    [passage] = Knowledge(folder, semantic=False).search("how do I restore a backup?")
    assert (passage.path, passage.heading, passage.place) == ("guide.md", "Operations > Backups", "lines 1-9")
    assert passage.text == "\n".join(GUIDE.splitlines()[:9])
    assert Knowledge(folder, semantic=False).open(passage.id) == passage


def test_an_id_lasts_until_its_own_text_changes(folder):
    knowledge = Knowledge(folder, semantic=False)
    backups, refunds = knowledge.passages()
    (folder / "guide.md").write_bytes(
        GUIDE.replace("nightly", "hourly,\nthen copied").replace("\n", "\r\n").replace("over ", "over\xa0").encode()
    )
    knowledge.refresh()
    assert knowledge.open(refunds.id).place == "lines 12-13"
    assert knowledge.search("nightly") == []
    with pytest.raises(InputError, match="may have changed"):
        knowledge.open(backups.id)


def test_changes_show_without_being_asked_for(folder, monkeypatch):
    knowledge = Knowledge(folder, semantic=False)
    (folder / "guide.md").rename(folder / "moved.md")
    monkeypatch.setattr("foveal.sources.knowledge._FRESH_SECONDS", -1)
    assert [passage.path for passage in knowledge.search("refunds")] == ["moved.md"]


@pytest.mark.parametrize(
    "text", ["One sentence here. " * 900, "字" * 9_000, "same line\n" * 2_000, "# Title\n" * 2_000]
)
def test_any_text_is_cut_into_bounded_passages_that_lose_nothing(folder, text):
    (folder / "guide.md").write_text(text, encoding="utf-8")
    passages = Knowledge(folder, semantic=False).passages()
    assert max(len(passage.text) for passage in passages) <= 1_500
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    assert len({passage.id for passage in passages}) == len(passages)


def test_html_and_pdf(folder):
    html = "<style>p{color:red}</style>\n<h2>Shipping</h2>\n<p>Parcels &amp; <b>let</b>ters</p><p>go</p>"
    (folder / "page.html").write_text(html)
    (folder / "terms.PDF").write_bytes(PDF)
    knowledge = Knowledge(folder, semantic=False)
    [page], [pdf] = knowledge.search("letters"), knowledge.search("warranty")
    assert (page.text, page.place) == ("## Shipping\nParcels & letters go", "lines 2-3")
    assert (pdf.text, pdf.place) == ("Warranty lasts long", "page 1")


def test_the_words_of_neighbouring_blocks_do_not_run_together(folder):
    (folder / "page.html").write_text("<div>Parcels</div><span>go</span><hr>by<figcaption>sea</figcaption>mail")
    assert Knowledge(folder, semantic=False).passages("page.html")[0].text == "Parcels go by sea mail"


def test_headings_are_known_after_code_that_shows_a_fence(folder):
    (folder / "guide.md").write_text("# Style\n````\n```\n````\n# Refunds\nNine days.")
    assert [passage.heading for passage in Knowledge(folder, semantic=False).passages()] == ["Style", "Refunds"]


def test_only_documents_inside_the_folder_are_read(folder, tmp_path):
    (tmp_path / "outside.md").write_text("secret")
    (folder / "link.md").symlink_to(tmp_path / "outside.md")
    for name in (".hidden.md", "credentials.json", "broken.pdf"):
        (folder / name).write_text("secret")
    (folder / "latin.txt").write_bytes("secret café".encode("latin-1"))
    knowledge = Knowledge(folder, semantic=False)
    assert knowledge.search("secret") == []
    assert sorted(knowledge.skipped) == ["broken.pdf", "credentials.json", "latin.txt", "link.md"]
    with pytest.raises(InputError, match="No passage"):
        call(knowledge, "open_knowledge", id="../outside.md")
    with pytest.raises(InputError, match="not a folder"):
        Knowledge(tmp_path / "absent")


def test_the_tools_quote_passages_under_their_ids(folder):
    knowledge = Knowledge(folder, semantic=False)
    backups, refunds = knowledge.passages()
    assert call(knowledge, "search_knowledge", query="refund").splitlines() == [
        f"[{refunds.id}] Operations > Refunds (lines 11-12)",
        "> ## Refunds",
        "> A manager approves amounts over 500.",
    ]
    assert re.findall(r"(?m)^\[(\S+)]", call(knowledge, "open_knowledge", id=refunds.id)) == [refunds.id, backups.id]
    assert "search_knowledge" in knowledge.brief("refund", Caller()).text
    assert knowledge.brief("refund", Caller(room=3)).left_out == ("knowledge",)


def test_results_keep_to_their_room_and_name_the_rest(folder):
    for number in range(3):
        (folder / f"{number}.md").write_text(f"Zebra {number} " + "stripe " * 100)
    knowledge = Knowledge(folder, semantic=False)
    shown = call(knowledge, "search_knowledge", room=250, query="zebra")
    assert count_text(shown) <= 250
    assert all(passage.id in shown for passage in knowledge.search("zebra"))
