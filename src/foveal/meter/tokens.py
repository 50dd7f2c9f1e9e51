"""The one text counter: the o200k vocabulary, which ships inside toktok's wheel, so nothing is downloaded.

It is exact for current OpenAI models. For others, `calibration` scales it by the usage that the provider reports.
"""

from toktok import truncate

from foveal.wire.fields import well_formed


def count_text(text: str) -> int:
    # `truncate` also gives the size of the whole, and costs a hundredth of what `batch_count` does on a short text.
    _, tokens = truncate(well_formed(text), 0, "o200k_base")
    return int(tokens)
