"""Checking a report's citations against the passages. No model is involved, so meaning is not judged."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate, groupby

from msgspec import Struct

from foveal.sources.knowledge import Passage

_SHOWN = re.compile(r"(?m)^\[(.+?#[0-9a-f]{8}(?:-\d+)?)\] ")
_BLOCK_START = re.compile(r"\n[ \t]*(?:\n|[-*+|] |\d+[.)] |(?=\[.*\n>))|(^#.*$)|^\d+[.)] ", re.MULTILINE)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# Whatever a reader would take for a citation, so that an invented one fails in any form.
_CITATION = re.compile(
    r"""(
        \[ [^\[\]\n]* [^\s\[\]]\#\w [^\[\]\n]* \]                 # Ids in brackets.
      | (?<![\w./-]) [\w./-]+ \#[0-9a-f]{8} [\w-]*                # An id without them, as in a link's target.
      | (?<!\w) \[ (?: \^?\d+ | [\w./-]+\.[a-z]{2,4} ) \] (?!\()  # A footnote or a file, which names no passage.
    )""",
    re.VERBOSE,
)
_ID = re.compile(r"[^\s,;].*?#[\w-]+(?![^\s,;])")
_PLACE = re.compile(r"\b(?:lines?|pages?) \d+(?:[-–]\d+)?", re.IGNORECASE)  # Where a passage stands is no claim.
_QUOTATION = re.compile(r'["“]([^"“”]+)["”]')
_QUOTED_LINE = re.compile(r"^[ \t]*>+(.*)", re.MULTILINE)
_ELLIPSIS = re.compile(r"…|\.\.\.")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


class Citation(Struct, frozen=True):
    id: str
    claim: str
    """The text back to the last citation. In a paragraph that opens with its citation, the text on to the next."""
    fault: str = ""


def passages_shown(result: str) -> list[str]:
    """The ids of the passages in a result of a knowledge tool, in order."""
    return _SHOWN.findall(result)


def check_citations(report: str, passages: Mapping[str, Passage], read: Collection[str]) -> list[Citation]:
    """A cited passage must exist, must have been read, and must hold the claim's quotations and numbers."""
    citations = []
    for claim, quoted_lines, ids in _claims(report):
        cited = [passages[each] for each in ids if each in passages]
        source = "\n".join(f"{each.path} {each.heading}\n{each.text}" for each in cited)
        missing = _missing(claim, quoted_lines, source)
        for each in ids:
            fault = "no such passage" if each not in passages else "it was never read" if each not in read else missing
            citations.append(Citation(each, claim, fault))
    return citations


def _claims(report: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each claim, with the lines that it quotes and the ids that it cites. Citations side by side share a claim."""
    prose = _CODE.sub(lambda code: re.sub(r"\[(\d+)]", r"(\1)", code[0]), report)  # In code, [1] is a list.
    for block in filter(None, _BLOCK_START.split(prose)):
        pieces = _CITATION.split(block)
        texts, citations = pieces[::2], pieces[1::2]
        before, after = texts[:-1], texts[1:]
        cites_first = not _has_words(texts[0]) and _has_words(texts[-1])
        claims = _carried(after[::-1])[::-1] if cites_first else _carried(before)
        cited = [(claim, each) for claim, citation in zip(claims, citations, strict=True) for each in _ids(citation)]
        for claim, group in groupby(dict.fromkeys(cited), lambda pair: pair[0]):
            # A block quote that ends in its citation may be the writer's own note.
            quoted_lines = _QUOTED_LINE.findall(claim) if cites_first else []
            yield " ".join(claim.split()).lstrip(".,; "), quoted_lines, [each for _, each in group]


def _carried(texts: list[str]) -> list[str]:
    """A text with no words is replaced by the one before it."""
    return list(accumulate(texts, lambda last, text: text if _has_words(text) else last, initial=""))[1:]


def _has_words(text: str) -> bool:
    return bool(_words(_PLACE.sub("", text)))


def _ids(citation: str) -> list[str]:
    inside = citation.strip("[]")
    return _ID.findall(inside) or [inside]


def _missing(claim: str, quoted_lines: list[str], source: str) -> str:
    words = _words(source)
    for quotation in (*quoted_lines, *_QUOTATION.findall(claim)):
        if any(_words(part) not in words for part in _ELLIPSIS.split(quotation)):
            return f'it does not say "{quotation.strip()}"'
    numbers = set(_numbers(source))
    # A single digit is usually the writer's own count.
    absent = (number for number in _numbers(_PLACE.sub("", claim)) if len(number) > 1 and number not in numbers)
    return next((f"it does not have the number {number}" for number in absent), "")


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def _numbers(text: str) -> list[str]:
    return _NUMBER.findall(_THOUSANDS.sub("", text))
