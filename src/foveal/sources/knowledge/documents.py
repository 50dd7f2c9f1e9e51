"""Reading the text of a document."""

from pathlib import Path

from foveal.errors import InputError
from foveal.meter.pdf import RationedPdf
from foveal.sources.files import MEGABYTE, read_bytes, read_text
from foveal.sources.knowledge.html_text import html_text

# Named, not guessed: a folder may also hold keys and settings that must not reach a model.
_SUFFIXES = (".adoc", ".htm", ".html", ".markdown", ".md", ".mdx", ".org", ".pdf", ".rst", ".tex", ".txt")
_LARGEST_TEXT, _LARGEST_PDF = 16 * MEGABYTE, 64 * MEGABYTE
_LEAST_SECONDS, _MOST_SECONDS = 5, 600
_SECONDS_PER_MEGABYTE = 30  # A typeset manual takes about 2.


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
        return {0: html_text(text) if suffix in (".htm", ".html") else text}
    except ValueError:
        raise InputError(f"{path} cannot be read as HTML: a character reference has thousands of digits.") from None


def _read_pdf(path: Path) -> dict[int, str]:
    content = read_bytes(path, _LARGEST_PDF)
    pdf = RationedPdf(content, min(_LEAST_SECONDS + _SECONDS_PER_MEGABYTE * len(content) / MEGABYTE, _MOST_SECONDS))
    try:
        with pdf.opened(largest_stream=_LARGEST_TEXT) as reader:
            texts = [page.extract_text(visitor_operand_before=pdf.check) for page in reader.pages]
    except InputError as error:
        raise InputError(f"{path} cannot be read as a PDF: {error}.") from None
    if not any(map(str.strip, texts)):
        raise InputError(f"{path} holds no text. A scan needs text recognition first.")
    return dict(enumerate(texts, 1))
