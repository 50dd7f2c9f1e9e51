"""What Chat Completions and Responses share: the cache, tool names and errors."""

from dataclasses import replace

from .cache import Cache
from .prompt import Prompt, version, without
from .values import Json, require

LIFETIME = 1800


def read_opening(body: Json) -> Prompt:
    prompt = Prompt()
    settings = ("model", "prompt_cache_key", "response_format", "text", "reasoning", "reasoning_effort", "verbosity")
    prompt.vary([body.get(name) for name in settings])
    tools = body.get("tools") or []
    names = [tool.get("function", tool).get("name") or tool["type"] for tool in tools]
    require(len(set(names)) == len(names), "tools", "Tool names must be unique.")
    for tool in tools:
        if not tool.get("defer_loading"):
            prompt.add("tool", without(tool))
    return prompt


def lifetime(content: list[Json]) -> int:
    require(not any("cache_control" in part for part in content), "markers", "Unknown parameter: 'cache_control'.")
    return LIFETIME if any(part.get("prompt_cache_breakpoint") for part in content) else 0


def use_cache(cache: Cache, prompt: Prompt, body: Json, now: float) -> tuple[int, int]:
    if "gpt" not in body["model"] or version(body["model"]) < (5, 6):
        return cache.automatic(prompt.points, now)
    points = list(prompt.points)
    if (body.get("prompt_cache_options") or {}).get("mode") != "explicit":
        points[-1] = replace(points[-1], lifetime=LIFETIME)
    return cache.marked(points, 1024, now)


def overflow(tokens: int, window: int) -> str:
    return (
        f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
    )


def error(status: int, message: str, rule: str = "") -> Json:
    code = {"window": "context_length_exceeded", "signature": "invalid_encrypted_content"}.get(rule)
    kind = {400: "invalid_request_error", 429: "rate_limit_error"}.get(status, "server_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
