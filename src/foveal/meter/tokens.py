"""The one text counter: the o200k vocabulary, which ships inside the wheel, so nothing is downloaded.

It is exact for current OpenAI models. For others, `calibration` scales it by the usage that the provider reports.
"""

import sys
from collections.abc import Callable
from functools import cache

from foveal.wire.fields import well_formed


def count_text(text: str) -> int:
    try:
        return _counter()(text)
    except UnicodeEncodeError:
        return _counter()(well_formed(text))


@cache
def _counter() -> Callable[[str], int]:
    # Both packages wrap the same Rust crate. The smaller one has no wheels for Python 3.14.
    counter: Callable[[str], int]
    if sys.version_info >= (3, 14):
        import bpe_openai

        encode, step = bpe_openai.get_encoding("o200k_base").encode_ordinary, 50_000  # It refuses longer strings.
        return lambda text: sum(len(encode(text[at : at + step])) for at in range(0, len(text), step))
    from rs_bpe.bpe import openai

    counter = openai.o200k_base().count
    return counter
