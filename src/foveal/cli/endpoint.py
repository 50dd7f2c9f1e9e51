"""The flags of every command that calls a model."""

import argparse
import os

from foveal.agent.endpoint import PATHS, Endpoint, is_priced
from foveal.cli.settings import Settings
from foveal.errors import InputError
from foveal.wire.model import Api

_HOMES = {"ANTHROPIC": "https://api.anthropic.com", "OPENAI": "https://api.openai.com"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model", "The key is read from ANTHROPIC_API_KEY (messages) or OPENAI_API_KEY.")
    group.add_argument("--model", metavar="NAME", help="the model's name")
    group.add_argument("--url", help="its server (default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, else the provider)")
    group.add_argument("--api", choices=list(PATHS), help="the wire format (default: messages for Claude, else chat)")
    group.add_argument("--max-cost", type=float, metavar="DOLLARS", help="make no more calls once this much is spent")


def from_settings(settings: Settings, default_max_cost: float | None = None) -> Endpoint:
    """The endpoint that the settings name. The default limit applies only to a model whose price is known."""
    if not settings.model:
        raise InputError("Name a model with --model, and its server with --url unless that is Anthropic or OpenAI.")
    api: Api = settings.api or _likely_api(settings.url or "", settings.model)
    url, key = address_and_key("ANTHROPIC" if api == "messages" else "OPENAI", settings.url, "--url")
    max_cost = settings.max_cost or (default_max_cost if is_priced(settings.model) else None)
    return Endpoint(url, api, settings.model, key, max_cost=max_cost)


def address_and_key(provider: str, url: str | None, flag: str) -> tuple[str, str]:
    """What the user chose with `flag`, else what the provider's SDK would take from the environment."""
    url, key = url or os.environ.get(f"{provider}_BASE_URL"), os.environ.get(f"{provider}_API_KEY", "")
    if not url and provider not in _HOMES:
        raise InputError(f"Give the server's address with {flag}.")
    if not url and not key:
        raise InputError(f"Set {provider}_API_KEY, or point {flag} at a server that needs no key.")
    return url or _HOMES[provider], key


def _likely_api(url: str, model: str) -> Api:
    named = (api for api, path in PATHS.items() if url.rstrip("/").endswith(path))
    return next(named, "messages" if model.startswith("claude") else "chat")
