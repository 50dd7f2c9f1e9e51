"""The parts of a long text that are worth keeping: failures, unusual lines, and mentions of what is being sought."""

import re
from collections import Counter
from itertools import chain, islice, pairwise

from foveal.search.terms import terms
from foveal.signals import clients
from foveal.signals.passages import Span, passages

_FAILURE = re.compile(
    r"^[ \t]*(?:<\w+>)?(?:--- FAIL|FAIL(?:ED)?\b|panic:|Traceback \(|(?i:fatal|error)\b[^\n]{0,20}[:\]]|npm ERR!"
    r"|[\w.]*(?:Error|Exception):|E {3}|✗|make.{0,8}: \*\*\*|Aborted\b"
    r"|(?:HTTP/[\d.]+ )?(?:40[0134]|429|50[0-4]) [A-Z][a-z]+(?: [A-Z][a-z]+)*(?::|\r?$))"
    r"|exit(?:ed with)? (?:status|code):? -?[1-9]|Exit code:? -?[1-9]|<returncode>-?[1-9]|\"exit_code\": ?-?[1-9]"
    r"|command not found|No such file or|Permission denied|: error\b|\b[1-9]\d* failed(?![=:])|\"error\": *[\"{]"
    r"|\] ERROR\b|: undefined: | fatal(?: error)?: |\(HTTP [45]\d\d\)",
    re.MULTILINE,
)
_LOG_LEVEL = re.compile(r"(?:ERROR|FATAL|CRITICAL|SEVERE)\b|level\"?[=:] ?\"?(?:error|fatal)\b")
_STATUS_ONLY = re.compile(r"(?i)<returncode>|(process )?exit(ed with)? (status|code)|traceback|.*task failed$")
_STATUS = re.compile(r"^(?:Process exited with code|<returncode>|Exit code:?) ?(-?\d+)", re.MULTILINE)
_ENDS, _HEADER, _LONGEST_LINE = 1_500, 600, 400  # Characters.

_WORD = re.compile(r"\b[^\W\d]++\b")  # A word with a digit in it is a value, which differs from row to row.
_TYPED = re.compile(r"^(?:[-*] )?[^\s{}=<>|;#/][^\n{}=<>|;]{3,400}(?<![:,(\[])$", re.MULTILINE)
_FEWEST_ROWS, _MOST_RARE, _LEAST_ODD = 8, 0.35, 12
_MOST_CUES, _MOST_MENTIONS = 24, 12


def failure_in(text: str, *, flagged: bool, shows_files: bool) -> str:
    """The line that best says what went wrong. A file that merely contains such words is not a failure."""
    first_line = text[:_HEADER].strip().partition("\n")[0][:200] or "(no output)"
    if clients.ERROR.match(text):
        return first_line
    if shows_files and not flagged:
        status = _STATUS.search(text, 0, _HEADER)
        if status[1] == "0" if status else len(text) > _ENDS // 3:
            return ""
    ends = text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"
    if not (lines := [ends[slice(*line_at(ends, found.end() - 1))].strip() for found in _FAILURE.finditer(ends)]):
        return first_line * flagged  # A client's own error gives its reason first, and then quotes what it was given.
    telling = next((line for line in lines if not _STATUS_ONLY.match(line)), "")
    last = next((line for line in reversed(ends.split("\n")) if line.strip() and not line.startswith("</")), "")
    return telling or " ".join(dict.fromkeys([lines[0], last.strip()[-200:].removesuffix("Output:")])).strip()


def failures(text: str) -> list[Span]:
    """Also the errors in a log, though fetching such a log is not itself a failure."""
    return sorted((each.end() - 1, each.end()) for each in chain(_FAILURE.finditer(text), _LOG_LEVEL.finditer(text)))


def unusual(text: str, within: Span) -> list[Span] | None:
    """Among rows that are alike, those whose word pairs are rare, oddest first. None for prose and the like."""
    if len(rows := passages(text, within, _LONGEST_LINE)) < _FEWEST_ROWS:
        return None
    shapes = [shape(text, row[:2]) for row in rows]
    counts, rare = Counter(chain.from_iterable(map(pairwise, shapes))), 1 + len(rows) // 100
    if sum(count for count in counts.values() if count <= rare) > _MOST_RARE * (counts.total() + len(rows)):
        return None
    # In bytes, so that a script without spaces counts for what it says.
    rarity = {pair: len(pair[1].encode()) for pair, count in counts.items() if count <= rare}
    oddness = {each: sum([rarity.get(pair, 0) for pair in pairwise(each)]) for each in set(shapes)}
    least = max(_LEAST_ODD, 2 * sorted(map(oddness.__getitem__, shapes))[len(rows) * 4 // 5])
    # The first row names the columns, so it always differs.
    odd = {each: row for each, row in zip(shapes, rows, strict=True) if oddness[each] >= least and row != rows[0]}
    return [odd[each][:2] for each in sorted(odd, key=lambda each: -oddness[each])]


def shape(text: str, span: Span) -> tuple[str, ...]:
    """A row's words without its values. The empty one pairs with the first."""
    return "", *_WORD.findall(text, *span)


def typed_lines(text: str) -> list[Span]:
    """The few sentences amid pasted code or data, which are likely to be the user's own."""
    lines = [line for line in _TYPED.finditer(text) if len(line[0].encode()) >= _LEAST_ODD]
    stopped = [line for line in lines if line[0].rstrip().endswith(tuple(".!?。！？।؟"))]
    few = (each for each in (stopped, lines) if len(each) * _FEWEST_ROWS <= text.count("\n"))
    return [line.span() for each in few for line in each]


def folded(text: str) -> str:
    """In lower case, with the same offsets. One letter would otherwise become two."""
    return text.replace("İ", "i").lower()


def cues_in(text: str) -> list[str]:
    """The stems of a request's words, taken from both ends of a long one. A stem is found by plain substring search."""
    stems = dict.fromkeys(terms(text if len(text) < 1_000 else f"{text[-500:]} {text[:500]}"))
    # Stemming turns a final y into i, which the original does not contain.
    return [stem.removesuffix("i") for stem in stems if len(stem) > 2 or not stem.isascii()][:_MOST_CUES]


def mentions(cue: str, text: str) -> list[Span]:
    """Where a cue begins a word in lower-case text, unless it occurs so often that it points at nothing."""
    found = re.finditer(r"(?<![a-z])" * ("a" <= cue[:1] <= "z") + re.escape(cue), text) if cue in text else ()
    spans = [each.span() for each in islice(found, _MOST_MENTIONS + 1)]
    return spans if len(spans) <= _MOST_MENTIONS else []


def line_at(text: str, offset: int, reach: int = 160) -> Span:
    """The line around an offset, or as much of a long one as lies within reach."""
    first, last = max(0, offset - reach), min(len(text), offset + reach)
    end = text.find("\n", offset, last)
    return text.rfind("\n", first, offset) + 1 or first, last if end < 0 else end
