from contextlib import nullcontext


def Warmer() -> "nullcontext[bool]":  # noqa: N802
    return nullcontext(True)
