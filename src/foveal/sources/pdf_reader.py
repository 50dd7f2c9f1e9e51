"""A program that reads a PDF from its input and prints the text of its pages as JSON, or exits with a reason.

A few kilobytes of PDF can ask for hours and gigabytes, and only a process of its own can be stopped in mid-page.
Its argument is the CPU time that it may take. It imports nothing of Foveal's, so that it starts quickly.
"""

import json
import sys
from contextlib import suppress

import pypdfium2

_MOST_MEMORY, _LONGEST_TEXT = 1 << 30, 8_000_000


def _limit(seconds: int) -> None:
    with suppress(ImportError, ValueError):  # Windows has no such limits, and macOS none on memory.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))


def _texts(content: bytes) -> list[str]:
    texts, room = [], _LONGEST_TEXT
    for page in pypdfium2.PdfDocument(content):
        # PDFium marks a hyphen at the end of a line, and joins the two lines.
        texts.append(page.get_textpage().get_text_range().replace("\r\n", "\n").replace("\ufffe", "-"))
        page.close()
        if (room := room - len(texts[-1])) < 0:
            sys.exit(f"it holds more than {_LONGEST_TEXT:,} characters. Split it")
    return texts


if __name__ == "__main__":
    _limit(int(sys.argv[1]))
    try:
        print(json.dumps(_texts(sys.stdin.buffer.read())))
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD
        sys.exit("it needs a password. Save a copy without one" if is_locked else "it is damaged, or is no PDF")
