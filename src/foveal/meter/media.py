"""What images, PDFs and audio cost, by the providers' published rules. Unreadable media get a cautious price."""

import binascii
import io
import logging
import re
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any

from foveal.errors import InputError
from foveal.meter.models import claude_version
from foveal.wire.model import Media

if TYPE_CHECKING:
    from pypdf import PdfReader

UNKNOWN_PAGES = 5
PAGE_TEXT_TOKENS = 2_000  # Providers quote 1,500 to 3,000 for a page of dense text.
_UNKNOWN_IMAGE = (2_048, 2_048)
_PAGE_IMAGE = (850, 1_100)
_AUDIO_BYTES_PER_TOKEN = 400  # Ten tokens a second, at 32 kbit/s.
_PAGE_MARK = re.compile(rb"/Type\s*/Page\b")
_COUNTING_SECONDS, _LARGEST_INDEX = 2, 1 << 20
_MOST_OBJECTS = 8_000_000  # Python's, which come to about half a gigabyte.
_STREAMS_KEPT = 8

# Without a handler, its remarks on sloppy files would land on the user's terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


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


class _RationSpent(BaseException):
    """Not an `Exception`, which pypdf would take for damage and read past."""


class RationedPdf(io.BytesIO):
    """A PDF that may take only so much CPU time and memory, since a few kilobytes can ask for hours and gigabytes.

    The ration is checked whenever pypdf moves in the file or looks up an object. Between two checks it works on one
    stream at most, whose size is limited.
    """

    def __init__(self, content: bytes, seconds: float) -> None:
        super().__init__(content)
        self._seconds, self._started, self._objects = seconds, time.thread_time(), sys.getallocatedblocks()
        self._next_check = 0.0

    def check(self, *_: object) -> None:
        if time.monotonic() < self._next_check:  # The measures below cost far more than this clock.
            return
        if time.thread_time() - self._started > self._seconds:
            raise _RationSpent(f"it takes over {self._seconds:.0f} seconds to read")
        if sys.getallocatedblocks() - self._objects > _MOST_OBJECTS:
            raise _RationSpent("it takes too much memory to read")
        self._next_check = time.monotonic() + 0.05

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self.check()
        return super().seek(offset, whence)

    @contextmanager
    def opened(self, largest_stream: int) -> Iterator["PdfReader"]:
        """Whatever goes wrong inside the block becomes an `InputError` that says why."""
        import pypdf

        check, streams = self.check, deque[pypdf.generic.EncodedStreamObject]()

        class Reader(pypdf.PdfReader):
            def get_object(self, indirect_reference: Any) -> Any:
                check()
                if isinstance(found := super().get_object(indirect_reference), pypdf.generic.EncodedStreamObject):
                    streams.append(found)
                    if len(streams) > _STREAMS_KEPT:  # pypdf would keep everything that it has decompressed.
                        streams.popleft().decoded_self = None
                return found

        limits = {name: largest_stream for name in vars(pypdf.Configuration()) if name.endswith("_output_length")}
        try:
            with pypdf.apply_configuration(None, jbig2dec_binary=None, **limits):
                yield Reader(self)
        except pypdf.errors.FileNotDecryptedError:
            raise InputError("it needs a password. Save a copy without one") from None
        except pypdf.errors.DependencyError as error:
            raise InputError(f"it needs a package that is not installed ({str(error).rstrip('.')})") from None
        except (Exception, _RationSpent) as error:  # A damaged file raises errors of many kinds.
            raise InputError(str(error)[:200].rstrip(".") or type(error).__name__) from None
