"""Bedrock's Converse: what it accepts and how it answers.

Bedrock checks its own rules and then hands the request to the model, so what passes here is put to the Messages rules.
"""

import json
import re
from collections.abc import Iterator
from functools import cached_property

from . import messages, values
from .cache import Cache
from .prompt import Prompt, pieces
from .values import Json, Reply, Usage, require, strings

MEDIA = {"image", "document", "video", "audio"}
BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "cachePoint", "guardContent", "citationsContent"}
BLOCKS |= {"searchResult", "toolAddition", "toolRemoval", *MEDIA}
IN_RESULTS = {"text", "json", "searchResult", *MEDIA} - {"audio"}
ID, NAME = "[a-zA-Z0-9_.:-]{1,64}", "[a-zA-Z0-9_-]{1,64}"
ERRORS = {400: "Validation", 403: "AccessDenied", 429: "Throttling", 503: "ServiceUnavailable"}


class Request(values.Request):
    """The model is in the URL. The server copies it into the body."""

    @property
    def items(self) -> list[Json]:
        return self.body.get("messages") or []

    @cached_property
    def text(self) -> str:
        return "\n".join(strings([self.body.get("system"), self.items]))

    @property
    def tools(self) -> list[str]:
        return [spec["name"] for spec in _all(self.body.get("toolConfig", {}).get("tools", []), "toolSpec")]

    @property
    def results(self) -> list[str]:
        found = [result for message in self.items for result in _all(message["content"], "toolResult")]
        return ["\n".join(strings(result["content"])) for result in found]


def _all(blocks: list[Json], kind: str) -> list[Json]:
    return [block[kind] for block in blocks if kind in block]


def _is_full_featured(model: str) -> bool:
    """Only these take cache points, a result's status, and text beside tool blocks. A profile could be either."""
    return any(family in model for family in ("anthropic.", "amazon.nova", "application-inference-profile"))


def read(request: Request) -> Prompt:
    body = request.body
    _check_roles(request.items)
    _check_list(body.get("system", []), {"text", "guardContent", "cachePoint"}, "system", body["model"])
    for i, message in enumerate(request.items):
        _check_message(message, f"messages.{i}.content", body["model"])
    _check_pairing(request.items)
    _check_tools(request)
    return messages.read(_as_messages(request))


def _check_roles(items: list[Json]) -> None:
    roles = [message["role"] for message in items if message["role"] != "system"]
    require(items and items[0]["role"] == "user", "shape", "A conversation must start with a user message.")
    alternate = all(role == ("user", "assistant")[i % 2] for i, role in enumerate(roles))
    require(alternate, "shape", "A conversation must alternate between user and assistant roles.")


def _check_list(blocks: list[Json], kinds: set[str], where: str, model: str) -> None:
    for j, (before, block) in enumerate(zip([{}, *blocks], blocks, strict=False)):
        one_key = len(block) == 1 and block.keys() <= kinds
        require(one_key, "shape", f"The object at {where}.{j} must set one of the following keys: {sorted(kinds)}.")
        blank = f"The text field in the ContentBlock object at {where}.{j} is blank."
        require(block.get("text", "-").strip(), "shape", blank)
        if "cachePoint" in block:
            require(_is_full_featured(model), "markers", "This model does not support prompt caching.")
            require(block["cachePoint"].get("type") == "default", "markers", f"{where}.{j}.cachePoint.type is invalid.")
            require(before and "cachePoint" not in before, "markers", "There is nothing available to cache.")
            require(
                "reasoningContent" not in before, "markers", "Cache point cannot be inserted after reasoning block."
            )
            readable = before.get("document", {}).get("format", "pdf") == "pdf"
            require(readable, "markers", f"{where}.{j}.type: Field required")


def _check_message(message: Json, where: str, model: str) -> None:
    blocks = message["content"]
    require(isinstance(blocks, list) and blocks, "shape", f"The content field at {where} is empty.")
    _check_list(blocks, BLOCKS, where, model)
    calls, results = _all(blocks, "toolUse"), _all(blocks, "toolResult")
    from_model = calls or _all(blocks, "reasoningContent")
    require(message["role"] == "assistant" or not from_model, "shape", f"{where}: only the assistant can send these.")
    if _all(blocks, "document"):
        require(_all(blocks, "text"), "shape", "A text block must be included when using documents.")
    if not _is_full_featured(model):
        for found, name in ((calls, "use"), (results, "result")):
            mixed = f"{where}: Conversation blocks and tool {name} blocks cannot be provided in the same turn."
            require(not (found and _all(blocks, "text")), "pairing", mixed)
        require(not _all(results, "status"), "shape", "This model doesn't support the status field.")
    for each in calls + results:
        require(re.fullmatch(ID, each["toolUseId"]), "shape", f"{where}: toolUseId must satisfy the pattern {ID}")
    for call in calls:
        require(re.fullmatch(NAME, call["name"]), "shape", f"{where}: toolUse.name must satisfy the pattern {NAME}")
        require(isinstance(call["input"], dict), "shape", f"{where}: toolUse.input must be a JSON object.")
    for result in results:
        _check_result(result, f"{where}.toolResult")


def _check_result(result: Json, where: str) -> None:
    content, status = result["content"], result.get("status", "success")
    require(status in ("success", "error"), "shape", f"{where}.status must be success or error.")
    require(content or status == "success", "shape", f"{where} cannot be empty when status value is error.")
    require(all(len(block) == 1 and block.keys() <= IN_RESULTS for block in content), "shape", f"{where} is invalid.")
    require(all(isinstance(each, dict) for each in _all(content, "json")), "shape", f"{where}: Provide a json object.")


def _check_pairing(items: list[Json]) -> None:
    waiting: list[str] = []
    for i, message in enumerate([*items, {"content": []}]):
        results = [result["toolUseId"] for result in _all(message["content"], "toolResult")]
        surplus = f"The number of toolResult blocks at messages.{i}.content exceeds the number of toolUse blocks"
        require(len(results) <= len(waiting), "pairing", f"{surplus} of previous turn.")
        expected = f"Expected toolResult blocks at messages.{i}.content for the following Ids: {', '.join(waiting)}"
        require(sorted(results) == sorted(waiting), "pairing", expected)
        waiting = [call["toolUseId"] for call in _all(message["content"], "toolUse")]


def _check_tools(request: Request) -> None:
    if (config := request.body.get("toolConfig")) is None:
        used = any(_all(message["content"], "toolUse") for message in request.items)
        needed = "The toolConfig field must be defined when using toolUse and toolResult content blocks."
        require(not used, "tools", needed)
        return
    require(config["tools"], "tools", "toolConfig.tools must have length greater than or equal to 1")
    _check_list(config["tools"], {"toolSpec", "systemTool", "cachePoint"}, "toolConfig.tools", request.body["model"])
    for spec in _all(config["tools"], "toolSpec"):
        require(re.fullmatch(NAME, spec["name"]), "tools", f"toolSpec.name must satisfy the pattern {NAME}")
        require(spec.get("description", "-"), "tools", "toolSpec.description must not be empty.")
        require(spec["inputSchema"]["json"].get("type") == "object", "tools", "inputSchema.json.type must be object.")
    choice = config.get("toolChoice", {"auto": {}})
    known = len(choice) == 1 and choice.keys() <= {"auto", "any", "tool"}
    require(known, "tools", "toolConfig.toolChoice must set one of the following keys: auto, any, tool.")
    require("tool" not in choice or choice["tool"]["name"] in request.tools, "tools", "toolChoice names no tool.")


def _as_messages(request: Request) -> values.Request:
    config = request.body.get("toolConfig", {})
    body = request.body.get("additionalModelRequestFields", {}) | {
        "model": request.body["model"],
        "max_tokens": request.body.get("inferenceConfig", {}).get("maxTokens", 4096),
        "system": _translated(request.body.get("system", [])),
        "tools": _translated(config.get("tools", [])),
        "messages": [message | {"content": _translated(message["content"])} for message in request.items],
    }
    for kind, choice in config.get("toolChoice", {}).items():
        body["tool_choice"] = {"type": kind} | choice
    return values.Request("messages", body, {}, request.number)


def _translated(blocks: list[Json]) -> list[Json]:
    """A cache point becomes a marker on the block before it."""
    found: list[Json] = []
    for [(kind, value)] in (block.items() for block in blocks):
        if kind == "cachePoint":
            found[-1]["cache_control"] = value | {"type": "ephemeral"}
        else:
            found.append(_block(kind, value))
    return found


def _block(kind: str, value: Json) -> Json:
    match kind, value:
        case "text" | "json", _:
            return {"type": "text", "text": value if kind == "text" else json.dumps(value)}
        case "guardContent", {"text": guarded}:
            return {"type": "text", "text": guarded["text"]}
        case "toolSpec", _:
            return {
                "name": value["name"],
                "description": value.get("description"),
                "input_schema": value["inputSchema"],
            }
        case "toolUse", _:
            return {"type": "tool_use", "id": value["toolUseId"], "name": value["name"], "input": value["input"]}
        case "toolResult", _:
            failed, content = value.get("status") == "error", _translated(value["content"])
            return {"type": "tool_result", "tool_use_id": value["toolUseId"], "content": content, "is_error": failed}
        case "reasoningContent", {"reasoningText": thought}:
            return {"type": "thinking", "thinking": thought["text"], "signature": thought["signature"]}
        case "reasoningContent", _:
            return {"type": "redacted_thinking", "data": value["redactedContent"]}
    return {"type": "image" if kind in MEDIA else kind, "name": value.get("name"), "source": value}


def use_cache(cache: Cache, prompt: Prompt, body: Json, now: float) -> tuple[int, int]:
    return messages.use_cache(cache, prompt, body, now)


def overflow(tokens: int, window: int) -> str:
    return "Input is too long for requested model."  # With no numbers to learn the window from.


def error(status: int, message: str, rule: str = "") -> Json:
    """The kind of error is in a header, which `error_type` gives."""
    return {"message": message}


def error_type(status: int) -> str:
    return f"{ERRORS.get(status, 'InternalServer')}Exception"


def answer(request: Request, prompt: Prompt, reply: Reply, usage: Usage, serial: int) -> Json:
    content: list[Json] = []
    if reply.reasoning is not None:
        thought = {"text": reply.reasoning, "signature": prompt.sign(reply.reasoning, serial)}
        content.append({"reasoningContent": {"reasoningText": thought}})
    if reply.text:
        content.append({"text": reply.text})
    for n, call in enumerate(reply.calls):
        content.append({"toolUse": {"toolUseId": f"tooluse_{serial}_{n}", "name": call.name, "input": call.arguments}})
    counts = {
        "inputTokens": usage.input - usage.cached - usage.written,
        "outputTokens": usage.output,
        "totalTokens": usage.input + usage.output,
    }
    if _is_full_featured(request.body["model"]):
        counts |= {"cacheReadInputTokens": usage.cached, "cacheWriteInputTokens": usage.written}
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": reply.stop or ("tool_use" if reply.calls else "end_turn"),
        "usage": counts,
        "metrics": {"latencyMs": 1},
    }


def events(response: Json, body: Json) -> Iterator[Json]:
    """Each has one key, its type. Only a tool call has a start, and the counts come after the stop."""
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(response["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
            yield {"contentBlockStart": place | {"start": start}}
        yield from ({"contentBlockDelta": place | {"delta": delta}} for delta in _deltas(block))
        yield {"contentBlockStop": place}
    yield {"messageStop": {"stopReason": response["stopReason"]}}
    yield {"metadata": {"usage": response["usage"], "metrics": response["metrics"]}}


def _deltas(block: Json) -> list[Json]:
    if "text" in block:
        return [{"text": piece} for piece in pieces(block["text"])]
    if call := block.get("toolUse"):  # A call with no arguments has no JSON at all.
        return [
            {"toolUse": {"input": piece}} for piece in ["", *pieces(json.dumps(call["input"]) * bool(call["input"]))]
        ]
    thought = block["reasoningContent"]["reasoningText"]
    texts = [{"text": piece} for piece in pieces(thought["text"])]
    return [{"reasoningContent": delta} for delta in [*texts, {"signature": thought["signature"]}]]
