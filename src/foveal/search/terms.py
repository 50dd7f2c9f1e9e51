"""Text to search terms. Case, accents and inflection are folded away; identifiers count whole and in parts."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import chain, pairwise

import Stemmer

# A word that means something in another of these languages, or in code (die, war, van, dos, del, os), is not listed.
_FUNCTION_WORDS = {
    "English": """a about also am an and any are as at be been being but by ca can could did do does for from had has
        have he her here him his how i if in into is it its just me might my need no nor not of on or our please she
        should so some such than that the their them then there these they this those to too us very want was we were
        what when where which while who whom why will with wo would you your""",
    "French": "au aux avec ce cette dans de des du elle en est et il je la le les nous ou où pas que quel quelle qui "
    "sont sur un une vous à",
    "German": "auf das dem den der ein eine einen für ich im ist mit nicht sie sind und von welche wie wir wird zu",
    "Italian": "che della di gli il è",
    "Portuguese": "da em não um uma é",
    "Russian": "а в для и из к как какая какой мы на не о по с у что это я",
    "Spanish": "cuál cómo el es está las los para por qué se una y",
    "Arabic": "أن أين إلى على عن في ما من هذا هذه هل",
    "Korean": "는 를 에 을",
    "Chinese and Japanese": "的 了 是 在 和 我 吗 什 么 什么 です ます すか して てい いま した は を の が に",
}
_STOP_WORDS = frozenset(word for words in _FUNCTION_WORDS.values() for word in words.split())

_KOREAN_PARTICLES = """가 과 까지 께 나 는 도 들 라고 랑 로 를 마다 만 밖에 보다 부터 서 에 에게 예요 와 으로 은 을
    의 이 이다 이란 이에요 인 입니다 처럼 하고 한테"""

# Identifiers shorten what questions spell out.
_ABBREVIATIONS = {
    "addr": "address",
    "arg": "argument",
    "args": "argument",
    "auth": "authentication",
    "cfg": "configuration",
    "cmd": "command",
    "config": "configuration",
    "configs": "configuration",
    "db": "database",
    "deps": "dependency",
    "dir": "directory",
    "doc": "document",
    "docs": "document",
    "env": "environment",
    "err": "error",
    "img": "image",
    "info": "information",
    "msg": "message",
    "org": "organization",
    "param": "parameter",
    "params": "parameter",
    "pkg": "package",
    "prod": "production",
    "repo": "repository",
    "repos": "repository",
}

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: words are not set apart by spaces, or carry particles.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003134f]")
# Accents and the optional vowel points of Hebrew and Arabic.
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
_ACCENT = re.compile(f"[{_ACCENTS}]")
_LETTER = f"[\\w{_ACCENTS}\u0900-\u0963\u0970-\u0dff{_UNSPACED}]"  # \w leaves out the vowel signs of Indic scripts.
_WORD = re.compile(f"{_LETTER}+(?:[.'’-]{_LETTER}+)*(?:\\+\\+|(?<=\\b[CFcf])#)?")
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_CLITIC = re.compile(r"(?i)^(?:[cdjlmnst]|qu)['’](?=\w{3})|(?:n['’]t|['’](?:s|d|m|re|ve|ll))$")
_JOINT = re.compile(r"[_'’-]+|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_BARE_LETTERS = str.maketrans({"ı": "i", "ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"})
_HIRAGANA = {katakana: katakana - 0x60 for katakana in range(0x30A1, 0x30F7)}
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_SYLLABLE_AND_PARTICLES = re.compile(f"([\uac00-\ud7a3])(?:{'|'.join(_KOREAN_PARTICLES.split())}){{1,3}}")
# Arabic and Hebrew write "and", "the" and some prepositions as part of the next word.
_SEMITIC = re.compile("[\u05d0-\u05ea\u0621-\u06ff]")
_ARABIC_LETTERS = str.maketrans("ىیکة", "ييكه")
_ARTICLE, _PREFIXES = re.compile("^[وف]?(?:[بك]?ال|لل)(?=..)"), "وفبلكובהלמשכ"
_ARABIC_ENDING = re.compile("(?<=...)(?:ات|ان|ون|ين|يه|ت?(?:ها|هم|كم|نا|ه|ي))$")
_LANGUAGES = {"CYRILLIC": "russian", "GREEK": "greek", "DEVANAGARI": "hindi", "TAMIL": "tamil"}
_LONGEST_REMEMBERED, _MOST_REMEMBERED = 64, 50_000


def terms(text: str) -> list[str]:
    """In order, with repeats. The same function reads texts and queries."""
    return list(chain.from_iterable(map(_CHUNKS.__getitem__, text.split())))


class _Memo(dict[str, tuple[str, ...]]):
    """Most of any text is words seen before. A plain dictionary answers those faster than `lru_cache` does."""

    def __init__(self, read: Callable[[str], Iterable[str]]) -> None:
        self._read = read

    def __missing__(self, text: str) -> tuple[str, ...]:
        found = tuple(self._read(text))
        if len(text) <= _LONGEST_REMEMBERED:
            if len(self) >= _MOST_REMEMBERED:
                self.clear()
            self[text] = found
        return found


def _chunk(chunk: str) -> Iterable[str]:
    if not chunk.isascii():
        chunk = unicodedata.normalize("NFKC", chunk).replace("\N{SOFT HYPHEN}", "").translate(_HIRAGANA)
        chunk = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), chunk)
    return chain.from_iterable(map(_WORDS.__getitem__, _WORD.findall(chunk)))


def _word(word: str) -> Iterable[str]:
    for at, run in enumerate(_UNSPACED_RUN.split(word)):
        yield from _pairs(run) if at % 2 else _dotted(_CLITIC.sub("", run))


def _part(part: str) -> Iterable[str]:
    name = len(part) > 1 and part.isupper()  # US, IT and WHO are no function words.
    if not name and part.casefold() in _STOP_WORDS:
        return []
    return _semitic_stems(part) if _SEMITIC.match(part) else [_stem(part.casefold())]


_CHUNKS, _WORDS, _PARTS = _Memo(_chunk), _Memo(_word), _Memo(_part)


def _pairs(run: str) -> list[str]:
    """Overlapping pairs stand in for words. One Han character can be a word too, as can a Korean syllable."""
    noun = _SYLLABLE_AND_PARTICLES.fullmatch(run)
    singles = [noun[1]] if noun else _HAN.findall(run) if len(run) > 1 else [run]
    return [term for term in (*map("".join, pairwise(run)), *singles) if term not in _STOP_WORDS]


def _dotted(word: str) -> list[str]:
    """A file name, version or attribute path: its segments, then the whole."""
    segments = [segment for segment in word.split(".") if segment]
    whole = [".".join(segments).casefold()] if len(segments) > 1 else []
    return [term for segment in segments for term in _identifier(segment)] + whole


def _identifier(word: str) -> list[str]:
    parts = [part for part in _JOINT.split(word) if part]
    # Joined without separators, so that get_user, getUser and GET-USER are one term.
    whole = ["".join(parts)] if len(parts) > 1 else []
    return [term for part in parts + whole for term in _PARTS[part]]


def _stem(word: str) -> str:
    language = "english"
    if not word.isascii():
        language = _LANGUAGES.get(unicodedata.name(word[0], "").partition(" ")[0], language)
        word = word.replace("ё", "е") if language == "russian" else _without_accents(word)
    # A stemmer is cheap to make and unsafe to share between threads.
    stem: str = Stemmer.Stemmer(language, 0).stemWord(_ABBREVIATIONS.get(word, word))
    return stem or word


def _semitic_stems(word: str) -> list[str]:
    """A first letter may be a prefix or the word's own, so the word counts both with and without it."""
    bare, has_article = _ARTICLE.subn("", _without_accents(word).translate(_ARABIC_LETTERS))
    forms = [bare]
    while not has_article and len(forms) < 3 and len(forms[-1]) > 3 and forms[-1][0] in _PREFIXES:
        forms.append(forms[-1][1:])
    return [_ARABIC_ENDING.sub("", form) or word for form in forms]


def _without_accents(word: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word))).translate(_BARE_LETTERS)
