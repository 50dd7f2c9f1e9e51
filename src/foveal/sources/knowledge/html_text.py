"""The visible text of a web page."""

from html.parser import HTMLParser

_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
# Elements that a browser sets apart from their neighbours, so that their words must not run together.
_BLOCKS = """address article aside blockquote br caption dd details div dl dt fieldset figcaption figure footer form
    header hr legend li main nav ol option p pre section summary table td th title tr ul"""
_SET_APART = {*_BLOCKS.split(), *_HEADINGS}


def html_text(html: str) -> str:
    """Each piece is on the line where the source has it, and headings are written as Markdown."""
    reader = _Reader()
    reader.feed(html)
    reader.close()
    return "\n".join(" ".join(line.split()) for line in "".join(reader.pieces).split("\n"))


class _Reader(HTMLParser):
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
