"""Finding the base URLs that aider would use, and giving it others.

It takes them from flags, variables, `.env` files and `.aider.conf.yml`. Its `set-env` option outranks all of those.
"""

import argparse
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml
from dotenv import dotenv_values

from foveal.connect.proxy.agents import repository, table_at, text_of
from foveal.connect.proxy.command import Command, DirectError
from foveal.connect.proxy.detour import ProxyAddress

# Each provider's own base URL, and the variables that can replace it, strongest first.
_PROVIDERS = {
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "deepseek": ("https://api.deepseek.com/beta", "DEEPSEEK_API_BASE"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_BASE"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_BASE"),
    "lm_studio": ("", "LM_STUDIO_API_BASE"),
    "openai": ("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_BASE"),
    "xai": ("https://api.x.ai/v1", "XAI_API_BASE"),
}
# The names that need no provider before them.
_BARE_MODELS = {
    "anthropic": "claude|sonnet|haiku|opus",
    "deepseek": "deepseek|r1$",
    "gemini": r"flash|gemini(-exp|-2\.5-pro|-3-pro-preview)?$",
    "openai": r"(chat)?gpt|codex|ft:|o?\d",
    "openrouter": "quasar|optimus",
    "xai": "grok3$",
}
# With no model named, the first of these keys that it has decides.
_KEYS = {f"{name.upper()}_API_KEY": name for name in ("openrouter", "anthropic", "deepseek", "openai", "gemini")}
_DEFAULTS = _KEYS | {"VERTEXAI_PROJECT": "vertex_ai"}


class _Route(NamedTuple):
    assignments: list[str]
    """The user's own, from `set-env`."""
    bases: dict[str, str]
    """By provider."""
    provider: str
    """That of the main model."""


class _Flags(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def aider(proxy: ProxyAddress, command: Command) -> Command:
    """If a base URL is in doubt, none is changed: a wrong guess would misdirect a key."""
    parser = _Flags(add_help=False)
    for name in ("--set-env", "--alias"):
        parser.add_argument(name, action="append")
    for names in (["--openai-api-base"], ["--env-file"], ["-c", "--config"], ["--model"], ["--model-settings-file"]):
        parser.add_argument(*names)
    parser.add_argument("-m")  # Or it would be taken as short for --model.
    try:
        flags, others = parser.parse_known_args(command.arguments)
        route = _route(flags, command.environment, repository(Path.cwd()))
        # Given a file in another repository, aider starts again with that one's settings.
        roots = {repository(Path(word).resolve()) for word in others if os.path.lexists(word)} - {None}
        if any(_route(flags, command.environment, root) != route for root in roots):
            raise ValueError("it is given a file in a repository with other settings. Run it from there")
    except (OSError, ValueError, yaml.YAMLError) as error:
        reason = "a configuration file is not YAML" if isinstance(error, yaml.YAMLError) else error
        raise DirectError(f"its base URLs are not certain, since {reason}") from None
    if route.provider not in route.bases:
        raise DirectError(f"Foveal cannot reroute its calls to {route.provider}")
    ours = []
    for provider, base in route.bases.items():
        with suppress(*([] if provider == route.provider else [DirectError])):
            ours.append(f"{_PROVIDERS[provider][1]}={proxy.to(base)}")
    if flags.set_env:  # It then ignores the variable.
        spellings = ["--set-env"[:end] for end in range(4, 10)]
        return command.with_flags(*(f"--set-env={each}" for each in ours), after=spellings)
    return command.with_variables(AIDER_SET_ENV=json.dumps([*route.assignments, *ours]))


def _route(flags: argparse.Namespace, environment: Mapping[str, str], root: Path | None) -> _Route:
    folders = [folder for folder in (Path.home(), root, Path.cwd()) if folder]
    configured: dict[str, Any] = {}
    for text in _texts([*(folder / ".aider.conf.yml" for folder in folders), flags.config]):
        configured |= {str(key).lstrip("-"): value for key, value in table_at(yaml.safe_load(text)).items()}
    variables = dict(environment)

    def option(name: str) -> Any:
        attribute = name.replace("-", "_")
        return getattr(flags, attribute) or variables.get(f"AIDER_{attribute.upper()}") or configured.get(name)

    last = option("env-file") or (root or Path.cwd()) / ".env"
    files = [Path.home() / ".aider" / "oauth-keys.env", *(folder / ".env" for folder in folders), last]
    loaded = dotenv_values(stream=StringIO("\n".join(_texts(files))))
    variables |= {name: value for name, value in loaded.items() if value is not None}
    assignments = _as_list(option("set-env") or [])
    variables |= _pairs(assignments, "=")
    if base := option("openai-api-base"):
        variables["OPENAI_API_BASE"] = str(base)
    bases = {name: next(filter(None, map(variables.get, names)), own) for name, (own, *names) in _PROVIDERS.items()}
    model = str(option("model") or "")
    model = _pairs(_as_list(option("alias") or []), ":").get(model, model)
    described = [*(folder / ".aider.model.settings.yml" for folder in folders), option("model-settings-file")]
    provider = "the api_base in its model settings" if _has_own_base(model, described) else _provider(model, variables)
    return _Route(assignments, {name: base for name, base in bases.items() if base}, provider)


def _provider(model: str, variables: Mapping[str, str]) -> str:
    if not model:
        return next((name for key, name in _DEFAULTS.items() if variables.get(key)), "openrouter")
    bare = (name for name, pattern in _BARE_MODELS.items() if re.match(pattern, model))
    return model.partition("/")[0] if "/" in model else next(bare, model)


def _has_own_base(model: str, files: Iterable[Path | str | None]) -> bool:
    entries = [table_at(entry) for text in _texts(files) for entry in yaml.safe_load(text) or ()]
    meant = (entry for entry in entries if entry.get("name") in (model, "aider/extra_params"))
    return any(table_at(entry, "extra_params").keys() & {"api_base", "base_url"} for entry in meant)


def _pairs(texts: Iterable[str], between: str) -> dict[str, str]:
    return {name.strip(): value.strip() for name, _, value in (text.partition(between) for text in texts)}


def _as_list(value: Any) -> list[str]:
    if isinstance(value, str) and value.startswith("["):
        value = yaml.safe_load(value)
    return [str(each) for each in value] if isinstance(value, list) else [str(value)]


def _texts(files: Iterable[Path | str | None]) -> list[str]:
    paths = [Path(file) for file in files if file]
    return [text_of(path) for path in paths if path.is_file()]
