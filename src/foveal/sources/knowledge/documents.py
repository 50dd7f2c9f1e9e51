"""Finding a folder's documents and reading their text."""

import os
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path

from foveal.errors import InputError
from foveal.sources.files import MEGABYTE, read_text

# Named, not guessed: a folder may also hold keys and settings that must not reach a model.
SUFFIXES = (".adoc", ".htm", ".html", ".markdown", ".md", ".mdx", ".org", ".pdf", ".rst", ".tex", ".txt")
_LARGEST_TEXT, _LARGEST_PDF = 16 * MEGABYTE, 64 * MEGABYTE
_BLOCKS = frozenset(("blockquote", "br", "dd", "div", "dt", "li", "p", "pre", "section", "title", "tr"))


def file_names(folder: Path) -> Iterator[str]:
    """Every file that is not hidden, in order, relative to the folder and with forward slashes."""
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if name[0] != "." and name != "node_modules")
        place = Path(parent).relative_to(folder)
        yield from ((place / name).as_posix() for name in sorted(names) if name[0] != ".")


def read_pages(path: Path) -> dict[int, str]:
    """A PDF's text by page number. Any other document is page 0, and keeps its line numbers."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"It is not a kind of document that is read: {' '.join(SUFFIXES)}")
    if suffix == ".pdf":
        return _read_pdf(path)
    text = read_text(path, _LARGEST_TEXT)
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, as UTF-16 and binary files do. Save it as UTF-8 text.")
    try:
        return {0: _HtmlText.of(text) if suffix in (".htm", ".html") else text}
    except ValueError:
        raise InputError(f"{path} cannot be read as HTML: a character reference has thousands of digits.") from None


def _read_pdf(path: Path) -> dict[int, str]:
    from pypdf import PdfReader

    if not path.is_file() or path.stat().st_size > _LARGEST_PDF:
        raise InputError(f"{path} is not a regular file of at most {_LARGEST_PDF // MEGABYTE} MB.")
    try:
        pages = {number: page.extract_text() for number, page in enumerate(PdfReader(path).pages, 1)}
    except Exception as error:  # A damaged PDF raises errors of many kinds.
        raise InputError(f"{path} cannot be read as a PDF: {error}.") from None
    if not any(map(str.strip, pages.values())):
        raise InputError(f"{path} holds no text. A scan needs text recognition first.")
    return pages


class _HtmlText(HTMLParser):
    """The visible text, each piece on the line where the source has it, with headings as Markdown."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._line = 1

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        return "\n".join(" ".join(line.split()) for line in "".join(parser._pieces).split("\n"))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers take `<![` to open a comment. The inherited method raises unless it knows the next word."""
        return self.parse_bogus_comment(i, report)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _BLOCKS or tag in ("td", "th"):
            self._write(" ")
        elif re.fullmatch("h[1-6]", tag):
            self._write(f" {'#' * int(tag[1])} ")

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem or self.cdata_elem == "title":
            self._write(data)

    def _write(self, text: str) -> None:
        skipped = max(0, self.getpos()[0] - self._line)
        self._pieces.append("\n" * skipped + text)
        self._line += skipped + text.count("\n")
