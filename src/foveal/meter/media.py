"""What images, PDFs and audio cost, by the providers' published rules. Unreadable media get a cautious price."""

import binascii
import io
import re
from math import ceil, sqrt

from foveal.errors import InputError
from foveal.meter.models import claude_version
from foveal.meter.pdf import RationedPdf
from foveal.wire.model import Media

UNKNOWN_PAGES = 5
PAGE_TEXT_TOKENS = 2_000  # Providers quote 1,500 to 3,000 for a page of dense text.
_UNKNOWN_IMAGE = (2_048, 2_048)
_PAGE_IMAGE = (850, 1_100)
_AUDIO_BYTES_PER_TOKEN = 400  # Ten tokens a second, at 32 kbit/s.
_PAGE_MARK = re.compile(rb"/Type\s*/Page\b")
_COUNTING_SECONDS, _LARGEST_INDEX = 2, 1 << 20


def count_media(media: Media, model: str) -> int:
    """Tokens as the model bills them."""
    content = _decode(media.data)
    if media.kind == "image":
        return _image_tokens(*_dimensions(content), model, media.detail)
    if media.kind == "pdf":
        return _pages(content) * (PAGE_TEXT_TOKENS + _image_tokens(*_PAGE_IMAGE, model, ""))
    if not content:
        return UNKNOWN_PAGES * PAGE_TEXT_TOKENS
    return ceil(len(content) / (_AUDIO_BYTES_PER_TOKEN if media.kind == "audio" else 3))


def _image_tokens(width: int, height: int, model: str, detail: str) -> int:
    if version := claude_version(model):
        return min(ceil(width / 28) * ceil(height / 28), 4_784 if version >= (4, 7) else 1_568)
    if any(family in model for family in ("gpt-4o", "gpt-4-", "o1", "o3")):
        if detail == "low":
            return 85
        scale = min(1, 2_048 / max(width, height), 768 / min(width, height))
        return 85 + 170 * ceil(width * scale / 512) * ceil(height * scale / 512)
    most = 10_000 if detail == "original" else 2_500
    scale = min(1, sqrt(most * 32 * 32 / (width * height)))
    return ceil(1.2 * min(most, ceil(width * scale / 32) * ceil(height * scale / 32)))


def _decode(data: str) -> bytes:
    try:
        return binascii.a2b_base64(data)
    except ValueError:
        return b""


def _dimensions(content: bytes) -> tuple[int, int]:
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(content))
    except Exception:  # Parsers of broken files raise whatever they meet.
        return _UNKNOWN_IMAGE
    return (width, height) if width > 0 and height > 0 else _UNKNOWN_IMAGE


def _pages(content: bytes) -> int:
    if not content:
        return UNKNOWN_PAGES
    try:
        with RationedPdf(content, _COUNTING_SECONDS).opened(_LARGEST_INDEX) as reader:
            return max(1, len(reader.pages))
    except InputError:  # Most pages of a locked or damaged file still announce themselves.
        return max(UNKNOWN_PAGES, len(_PAGE_MARK.findall(content)))
