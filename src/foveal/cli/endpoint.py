"""The flags of every command that calls a model."""

import argparse
import os
from collections.abc import Collection
from typing import NamedTuple

from foveal.agent.endpoint import Endpoint, is_priced
from foveal.cli.settings import Settings
from foveal.errors import InputError
from foveal.wire.formats import DIALECTS, SCHEMA_APIS, likely_api


class _Maker(NamedTuple):
    key: str
    url: str
    """The variables that its SDK reads."""
    home: str = ""


_MAKERS = {
    "anthropic": _Maker("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": _Maker("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com"),
    "google": _Maker("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    "aws": _Maker("AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
}


def add_arguments(parser: argparse.ArgumentParser, apis: Collection[str] = SCHEMA_APIS) -> None:
    names = ", ".join(f"{_MAKERS[DIALECTS[api].maker].key} ({api})" for api in apis)
    group = parser.add_argument_group("model", f"The key is read from the format's variable: {names}.")
    group.add_argument("--model", metavar="NAME", help="the model's name")
    group.add_argument("--url", help="its server (default: as the provider's SDK would choose)")
    group.add_argument("--api", choices=list(apis), help="the wire format (default: the model's own, else chat)")
    group.add_argument("--max-cost", type=float, metavar="DOLLARS", help="make no more calls once this much is spent")


def from_settings(
    settings: Settings, default_max_cost: float | None = None, apis: Collection[str] = SCHEMA_APIS
) -> Endpoint:
    """The endpoint that the settings name. The default limit applies only to a model whose price is known."""
    if not settings.model:
        raise InputError("Name a model with --model, and its server with --url unless that is Anthropic or OpenAI.")
    if (api := settings.api or likely_api(settings.url or "", settings.model, apis)) not in apis:
        raise InputError(f"This command cannot use the format {api}. Choose --api {', '.join(apis)}.")
    url, key = address_and_key(DIALECTS[api].maker, settings.url, "--url")
    max_cost = settings.max_cost or (default_max_cost if is_priced(settings.model) else None)
    return Endpoint(url, api, settings.model, key, max_cost=max_cost)


def address_and_key(provider: str, url: str | None, flag: str) -> tuple[str, str]:
    """What the user chose with `flag`, else what the provider's SDK would take from the environment."""
    maker = _MAKERS.get(provider.lower()) or _Maker(f"{provider}_API_KEY", f"{provider}_BASE_URL")
    url, key = url or os.environ.get(maker.url), os.environ.get(maker.key, "")
    if not (url or maker.home):
        raise InputError(f"Give the server's address with {flag}.")
    if not url and not key:
        raise InputError(f"Set {maker.key}, or point {flag} at a server that needs no key.")
    return url or maker.home, key


def keys() -> list[str]:
    """Every key that a call could have been sent with."""
    return [os.environ.get(maker.key, "").strip() for maker in _MAKERS.values()]
