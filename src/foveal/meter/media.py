"""What images, PDFs, audio and video cost, by the providers' published rules, and how many images fit a request.

Unreadable media get a cautious price. Past a limit on images, the provider refuses every later call too.
"""

import binascii
import io
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import ceil, sqrt

from msgspec import Struct

from foveal.meter.models import claude_version, model_named
from foveal.wire.model import Media

UNKNOWN_PAGES = 5
PAGE_TEXT_TOKENS = 2_000  # Providers quote 1,500 to 3,000 for a page of dense text.
_UNKNOWN_IMAGE, _UNKNOWN_SECONDS = (2_048, 2_048), 120
_PAGE_IMAGE = (850, 1_100)
_BYTES_A_SECOND = {"audio": 8_000, "video": 200_000}
_GEMINI_TILE, _GEMINI_PAGE_TEXT, _GEMINI_AUDIO, _OPENAI_AUDIO = 258, 500, 32, 10
_GEMINI_IMAGE = {"low": 280, "medium": 560, "high": 1_120, "ultra_high": 2_240}
_FRAME, _COARSE_FRAME = 258, 66
_TILED = re.compile(r"gpt-4o|gpt-4-|gpt-4\.1(?!-mini|-nano)|\bo[13]\b")
_PAGE, _PAGE_COUNT = re.compile(rb"/Type\s*/Page\b"), re.compile(rb"/Count\s+(\d{1,9})\b(?!\s+0\s+R)")
_MOST_UNPACKED, _MOST_STREAMS = 16 << 20, 10_000
_MATROSKA_DURATION = re.compile(rb"\x44\x89(?:\x84(.{4})|\x88(.{8}))", re.DOTALL)
_LONGEST_RECORDING = 24 * 3_600
_MEGABYTE, _NO_LIMIT = 1 << 20, 1 << 40


def count_media(media: Media, model: str) -> int:
    """Tokens as the model bills them."""
    content = _decode(media.data)
    if media.kind == "image":
        return _image_tokens(*_dimensions(content), model, media.detail)
    if media.kind == "pdf":
        return _pdf_tokens(content, model, media.detail)
    if media.kind == "audio":
        return ceil(_seconds(media, content) * (_GEMINI_AUDIO if "gemini" in model else _OPENAI_AUDIO))
    if media.kind == "video":  # Gemini's rate. Nova's is within a tenth of it.
        frame = _COARSE_FRAME if media.detail == "low" else _FRAME
        return ceil(_seconds(media, content) * (media.fps * frame + _GEMINI_AUDIO))
    return ceil(len(content) / 3) if content else UNKNOWN_PAGES * PAGE_TEXT_TOKENS


class Picture(Struct, frozen=True):
    side: int
    """The longer, in pixels, or 0 if the request does not show it."""
    size: int
    """In bytes of base64."""

    @classmethod
    def of(cls, image: Media) -> "Picture":
        return cls(max(_dimensions(_decode(image.data), unknown=(0, 0))), len(image.data))


class ImageLimits(Struct, frozen=True):
    most: int = _NO_LIMIT
    largest: Picture = Picture(_NO_LIMIT, _NO_LIMIT)
    many: int = _NO_LIMIT
    side_among_many: int = _NO_LIMIT
    """The longest side in a request with more than `many` images."""

    def takes(self, picture: Picture) -> bool:
        return picture.side <= self.largest.side and picture.size <= self.largest.size

    def most_with(self, side: int) -> int:
        return min(self.most, self.many) if side > self.side_among_many else self.most


def image_limits(model: str, learned: int = 0) -> ImageLimits:
    """The maker's own. `learned` is the number that a server has said it takes, since hosts set lower ones."""
    if claude_version(model):
        is_on_a_cloud = "anthropic." in model or "@" in model
        most = 600 if (model_named(model).window or 0) > 200_000 else 100
        return ImageLimits(learned or most, Picture(8_000, (5 if is_on_a_cloud else 10) * _MEGABYTE), 20, 2_000)
    return ImageLimits(learned or (3_000 if "gemini" in model else 1_500))


def surplus(parts: Sequence[Sequence[Picture]], limits: ImageLimits, sent: int) -> list[int]:
    """Which parts of a view must lose their images. They are given oldest first, and `sent` of them have been sent.

    The newest that fit stay. Changing what was sent breaks the cache, so those then give up half of the room at once.
    """
    going = [at for at, part in enumerate(parts) if not all(map(limits.takes, part))]
    staying = sorted(set(range(len(parts))).difference(going))
    pictures = [picture for at in staying for picture in parts[at]]
    if len(pictures) <= limits.most_with(max((picture.side for picture in pictures), default=0)):
        return going
    count = side = 0
    for at in reversed(staying):
        with_it, longest = count + len(parts[at]), max(side, *(picture.side for picture in parts[at]))
        if with_it <= limits.most_with(longest) // (2 if at < sent else 1):
            count, side = with_it, longest
        else:
            going.append(at)
    return sorted(going)


def _image_tokens(width: int, height: int, model: str, detail: str) -> int:
    if version := claude_version(model):
        return min(ceil(width / 28) * ceil(height / 28), 4_784 if version >= (4, 7) else 1_568)
    if _is_early_gemini(model):
        side = min(768, max(256, min(width, height) / 1.5))
        return _GEMINI_TILE * (1 if max(width, height) <= 384 else ceil(width / side) * ceil(height / side))
    if "gemini" in model:
        return _GEMINI_IMAGE.get(detail, _GEMINI_IMAGE["high"])
    if "nova" in model:  # A line through the examples that Amazon gives.
        return min(2_600, 260 + width * height // 750)
    if _TILED.search(model):
        if detail == "low":
            return 85
        scale = min(1, 2_048 / max(width, height), 768 / min(width, height))
        return 85 + 170 * ceil(width * scale / 512) * ceil(height * scale / 512)
    most = {"original": 10_000, "low": 256}.get(detail, 2_500)
    scale = min(1, sqrt(most * 32 * 32 / (width * height)))
    return ceil(1.2 * min(most, ceil(width * scale / 32) * ceil(height * scale / 32)))


def _is_early_gemini(model: str) -> bool:
    return "gemini-1" in model or "gemini-2" in model


def _pdf_tokens(content: bytes, model: str, detail: str) -> int:
    """The pages are counted by their marks and not by a parser, which a small crafted file can keep busy for hours."""
    objects = b"\n".join([content, *_packed_objects(content)])
    # A page that was revised has two marks, and a count alone may be of bookmarks, or false.
    marks, counted = len(_PAGE.findall(objects)), max(map(int, _PAGE_COUNT.findall(objects)), default=0)
    pages = min(marks, counted or marks) or UNKNOWN_PAGES
    if _is_early_gemini(model):
        return pages * _GEMINI_TILE
    if "gemini" in model:
        has_text = b"/Font" in objects or not marks
        return pages * (_GEMINI_IMAGE.get(detail, _GEMINI_IMAGE["medium"]) + has_text * _GEMINI_PAGE_TEXT)
    return pages * (PAGE_TEXT_TOKENS + _image_tokens(*_PAGE_IMAGE, model, ""))


def _packed_objects(pdf: bytes) -> Iterator[bytes]:
    """What its object streams hold, within a limit."""
    end, room = 0, _MOST_UNPACKED
    for _ in range(_MOST_STREAMS):
        start = pdf.find(b"stream", at) if (at := pdf.find(b"/ObjStm", end)) >= 0 else -1
        if start < 0 or room <= 0 or (end := pdf.find(b"endstream", start)) < 0:
            return
        packed = pdf[start + len(b"stream") : end].lstrip()
        try:
            yield (unpacked := zlib.decompressobj().decompress(packed, room))
        except zlib.error:  # It is encrypted or damaged, and so the others will be.
            return
        room -= len(unpacked)


def _seconds(media: Media, content: bytes) -> float:
    if not content:
        return media.seconds or _UNKNOWN_SECONDS
    stated = _stated_seconds(content)
    whole = stated if 0 < stated < _LONGEST_RECORDING else len(content) / _BYTES_A_SECOND[media.kind]
    return min(whole, media.seconds or whole)


def _stated_seconds(content: bytes) -> float:
    from tinytag import TinyTag

    if content.startswith(b"\x1a\x45\xdf\xa3") and (found := _MATROSKA_DURATION.search(content, 0, 8_192)):
        return float(struct.unpack(">f" if found[1] else ">d", found[1] or found[2])[0]) / 1_000  # tinytag has no WebM.
    with suppress(Exception):  # Parsers of broken files raise whatever they meet.
        return TinyTag.get(file_obj=io.BytesIO(content), tags=False).duration or 0
    return 0


def _decode(data: str) -> bytes:
    try:
        return binascii.a2b_base64(data)
    except ValueError:
        return b""


def _dimensions(content: bytes, unknown: tuple[int, int] = _UNKNOWN_IMAGE) -> tuple[int, int]:
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(content))
    except Exception:  # Parsers of broken files raise whatever they meet.
        return unknown
    return (width, height) if width > 0 and height > 0 else unknown
