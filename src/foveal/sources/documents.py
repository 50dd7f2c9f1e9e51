"""Reading the text of a document: plain text, a web page or a PDF."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

from foveal.errors import InputError
from foveal.sources.files import MEGABYTE, read_bytes, read_text

# Named, not guessed: a folder may also hold keys and settings that must not reach a model.
_SUFFIXES = (".adoc", ".htm", ".html", ".markdown", ".md", ".mdx", ".org", ".pdf", ".rst", ".tex", ".txt")
_LARGEST_TEXT, _LARGEST_PDF = 16 * MEGABYTE, 64 * MEGABYTE
_PDF_SECONDS, _LONGEST_WAIT = 4, 30  # CPU time, in which PDFium reads thousands of pages, and clock time.
_PDF_READER = Path(__file__).with_name("pdf_reader.py")
_TOO_COSTLY = "it takes too much time or memory to read. If it is a real document, split it"
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
# Elements that a browser sets apart from their neighbours, so that their words must not run together.
_BLOCKS = """address article aside blockquote br caption dd details div dl dt fieldset figcaption figure footer form
    header hr legend li main nav ol option p pre section summary table td th title tr ul"""
_SET_APART = {*_BLOCKS.split(), *_HEADINGS}


def read_pages(path: Path) -> dict[int, str]:
    """A PDF's text by page number. Any other document is page 0, and keeps its line numbers."""
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"It is not a kind of document that is read: {' '.join(_SUFFIXES)}")
    if suffix == ".pdf":
        return _read_pdf(path)
    text = read_text(path, _LARGEST_TEXT)
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, as UTF-16 and binary files do. Save it as UTF-8 text.")
    try:
        return {0: _html_text(text) if suffix in (".htm", ".html") else text}
    except ValueError:
        raise InputError(f"{path} cannot be read as HTML: a character reference has thousands of digits.") from None


def _read_pdf(path: Path) -> dict[int, str]:
    command = [sys.executable, "-P", str(_PDF_READER), str(_PDF_SECONDS)]
    try:
        done = subprocess.run(command, input=read_bytes(path, _LARGEST_PDF), capture_output=True, timeout=_LONGEST_WAIT)
    except subprocess.TimeoutExpired:
        raise InputError(f"{path} cannot be read as a PDF: {_TOO_COSTLY}.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{path} cannot be read as a PDF: {said if done.returncode == 1 else _TOO_COSTLY}.")
    if not any(map(str.strip, texts := json.loads(done.stdout))):
        raise InputError(f"{path} holds no text. A scan needs text recognition first.")
    return dict(enumerate(texts, 1))


def _html_text(html: str) -> str:
    """Each piece is on the line where the source has it, and headings are written as Markdown."""
    reader = _HtmlReader()
    reader.feed(html)
    reader.close()
    return "\n".join(" ".join(line.split()) for line in "".join(reader.pieces).split("\n"))


class _HtmlReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._line = 1

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers take `<![` to open a comment. The inherited method raises unless it knows the next word."""
        return self.parse_bogus_comment(i, report)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _SET_APART:
            self._write(f" {_HEADINGS.get(tag, '')} ")

    def handle_endtag(self, tag: str) -> None:
        if tag in _SET_APART:
            self._write(" ")

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem or self.cdata_elem == "title":
            self._write(data)

    def _write(self, text: str) -> None:
        skipped = max(0, self.getpos()[0] - self._line)
        self.pieces.append("\n" * skipped + text)
        self._line += skipped + text.count("\n")
