"""Any PDF gets a price, and gives knowledge either its text or a reason, within a ration of time and memory."""

import base64
import io
import zlib

import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foveal.meter import media
from foveal.sources import documents
from foveal.sources.knowledge import Knowledge
from foveal.wire.model import Media
from tests.support.mutations import fuzzing

LINE = b"BT /F 9 Tf (Warranty lasts long)Tj ET\n"
WIDE_MAP = b"begincmap\n1 beginbfrange\n<0000> <FFFF> <0000>\nendbfrange\n"
PIECES = [b"", b"0", b"-1", b"9" * 30, b"null", b"[", b"]", b"<<", b">>", b"(", b"2 0 R", b"99 0 R", b"/Kids", b"\xff"]


def stream(data, entries=b""):
    packed = zlib.compress(data)
    return b"<</Length %d/Filter/FlateDecode%s>>stream\n%s\nendstream" % (len(packed), entries, packed)


def pdf(content=LINE, pages=1, *, fonts=1, character_map=b""):
    """Objects 1 and 2 are the catalogue and the page tree, 3 and 4 the font and its map. Then come the pages."""
    names = b"".join(b"/F%s 3 0 R" % (b"%d" % number if number else b"") for number in range(fonts))
    page, packed = b"<</Type/Page/Parent 2 0 R/Contents %d 0 R/Resources<</Font<<%s>>>>>>", stream(content)
    numbers = range(5, 5 + 2 * pages, 2)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (pages, b" ".join(b"%d 0 R" % number for number in numbers)),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica%s>>" % (b"/ToUnicode 4 0 R" if character_map else b""),
        stream(character_map),
        *(each for number in numbers for each in (page % (number + 1, names), packed)),
    ]
    file, table = bytearray(b"%PDF-1.7\n"), bytearray(b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1))
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return b"%s%strailer<</Root 1 0 R/Size %d>>\nstartxref\n%d\n%%%%EOF\n" % (file, table, len(objects) + 1, len(file))


def encrypted(password, pages=9):
    writer, file = pypdf.PdfWriter(clone_from=io.BytesIO(pdf(pages=pages))), io.BytesIO()
    writer.encrypt(password, "owner", algorithm="RC4-128")
    writer.write(file)
    return file.getvalue()


def pages_priced(content):
    def price(content):
        return media.count_media(Media("pdf", base64.b64encode(content).decode()), "claude-sonnet-4-5")

    return price(content) / price(pdf())


@pytest.fixture
def read(tmp_path):
    """The texts of a PDF's passages, or the reason why it was passed over."""

    def read(content):
        (tmp_path / "a.pdf").write_bytes(content)
        knowledge = Knowledge(tmp_path, semantic=False)
        return knowledge.skipped.get("a.pdf") or [passage.text for passage in knowledge.passages()]

    return read


@st.composite
def damaged(draw, sample):
    """The sample with up to four short runs replaced, and perhaps its end cut off."""
    random = draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(sample))
        sample = sample[:start] + random.choice(PIECES) + sample[start + random.choice([0, 1, 2, 30]) :]
    return sample[: random.randint(0, len(sample))] if random.random() < 0.1 else sample


@fuzzing
@given(
    content=st.one_of(
        damaged(pdf(pages=3)),
        damaged(encrypted("", pages=2)),
        damaged(LINE * 3).map(pdf),
        damaged(WIDE_MAP.replace(b"FFFF", b"00FF")).map(lambda found: pdf(character_map=found)),
    )
)
def test_a_damaged_file_has_a_price_and_text_or_a_reason(read, content):
    assert 1 <= pages_priced(content) <= media.UNKNOWN_PAGES
    found = read(content)
    assert found
    assert "".join(found).encode()


@pytest.mark.parametrize(
    ("content", "pages", "reason"),
    [
        pytest.param(b"", 5, "is no PDF", id="empty"),
        pytest.param(b"Plain text", 5, "is no PDF", id="not a PDF"),
        pytest.param(pdf(b""), 1, "holds no text", id="blank"),
        pytest.param(pdf(pages=40)[:-200], 40, "damaged", id="truncated"),
        pytest.param(encrypted("secret"), 9, "needs a password", id="locked"),
        pytest.param(pdf().replace(b"Kids[5", b"Kids[2"), 1, "damaged", id="its own page"),
    ],
)
def test_an_unreadable_file_is_priced_by_what_shows_and_its_fault_is_named(read, content, pages, reason):
    assert pages_priced(content) == pages
    assert reason in read(content)


@pytest.mark.parametrize(
    "content",
    [encrypted("", pages=2), pdf(pages=2).replace(b"/Count 2", b"/Count 999999999999")],
    ids=["locked only against changes", "claims more pages"],
)
def test_an_odd_file_is_read_as_it_is(read, content):
    assert pages_priced(content) == 2
    assert read(content) == ["Warranty lasts long"] * 2


def nested_forms(depth):
    """Each form draws the next twice."""
    file = pdf(b"/X0 Do").replace(b"/Resources<<", b"/Resources<</XObject<</X0 10 0 R>>")
    entries = b"/Subtype/Form/BBox[0 0 9 9]/Resources<</Font<</F 3 0 R>>/XObject<</X0 %d 0 R>>>>"
    forms = (stream(b"/X0 Do /X0 Do" if n < depth else LINE, entries % (11 + n)) for n in range(depth + 1))
    objects = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(forms, 10))
    return file[: file.index(b"xref")] + objects + b"trailer<</Root 1 0 R>>"


@pytest.mark.parametrize(
    "content",
    [lambda: nested_forms(30), lambda: pdf(LINE * 100_000, pages=500)],
    ids=["forms within forms", "many heavy pages"],
)
def test_a_file_that_takes_too_long_is_passed_over(read, monkeypatch, content):
    monkeypatch.setattr(documents, "_PDF_SECONDS", 1)
    assert "too much time or memory" in read(content())


def test_a_word_that_is_broken_at_the_end_of_a_line_is_found(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(b"BT /F 9 Tf 20 90 Td (It has a war-)Tj 0 -11 Td (ranty of years)Tj ET"))
    assert [each.text for each in Knowledge(tmp_path, semantic=False).search("warranty")] == [
        "It has a war-ranty of years"
    ]


def test_pages_are_counted_inside_object_streams_and_once_if_revised():
    packed = stream(b"<</Type/Pages/Count 7>>" + b"<</Type /Page>>" * 7, b"/Type/ObjStm")
    assert pages_priced(b"%PDF-1.5\n1 0 obj" + packed + b"2 0 obj<</Type/Page>>") == 7


def test_counting_pages_unpacks_only_so_much():
    bomb, last = (stream(data, b"/Type/ObjStm") for data in (bytes(17 << 20), b"<</Type/Page>>" * 9))
    assert pages_priced(b"<</Type/Page>>" + bomb + last) == 1
