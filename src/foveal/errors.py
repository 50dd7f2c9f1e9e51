"""The errors that Foveal raises on purpose. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Mapping
from os import PathLike


class FovealError(Exception):
    """The base of them all. The command line prints these without a traceback."""


class InputError(FovealError, ValueError):
    """A request, file or setting is malformed. The message names the field or line."""


class StoreError(FovealError):
    """The store cannot be read or written. What it held is left as it was."""


class BudgetError(FovealError):
    """What cannot be cut is larger than the model's window, or than the budget under `strict`."""

    def __init__(self, limit: int, tokens: Mapping[str, int], remedy: str) -> None:
        super().__init__(limit, dict(tokens), remedy)
        self.limit, self.tokens, self.remedy = limit, dict(tokens), remedy

    def __str__(self) -> str:
        items = ", ".join(f"{region} {count:,}" for region, count in self.tokens.items() if count)
        total = sum(self.tokens.values())
        return f"The smallest request has {total:,} tokens ({items}), over the limit of {self.limit:,}. {self.remedy}"


def check_version(path: PathLike[str], found: object, version: int) -> None:
    """For a file that states the version of its format."""
    if found != version:
        advice = " Upgrade." if isinstance(found, int) and found > version else ""
        raise InputError(f"{path} is of version {found!r}, and this Foveal reads {version}.{advice}")
