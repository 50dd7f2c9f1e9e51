"""The small agent of `harness`, on the real google-genai and boto3 clients."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from tests.support.provider import aws

Json = dict[str, Any]


def gemini_client(url: str, key: str, **options: Any) -> Any:
    from google import genai

    return genai.Client(api_key=key, vertexai=False, http_options={"base_url": url, **options})


@cache
def _aws_session() -> Any:
    """One for all clients, as it holds Amazon's API descriptions once it has parsed them."""
    import boto3

    return boto3.Session("made-up", aws.SECRET, region_name="us-east-1")


def bedrock_client(url: str, *, bearer: bool = False, service: str = "bedrock-runtime") -> Any:
    """With `bearer`, it sends an API key and signs nothing."""
    from botocore import UNSIGNED
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": 1}, proxies={}, signature_version=UNSIGNED if bearer else "v4")
    client = _aws_session().client(service, endpoint_url=url, config=config)
    if bearer:
        client.meta.events.register(
            "before-send", lambda request, **_: request.headers.update(authorization="Bearer k")
        )
    return client


def call_gemini(client: Any, body: Json, stream: bool) -> list[Any]:
    if stream:
        return list(client.models.generate_content_stream(**_arguments(body)))
    return [client.models.generate_content(**_arguments(body))]


async def call_gemini_async(client: Any, body: Json, stream: bool) -> list[Any]:
    if stream:
        return [chunk async for chunk in await client.aio.models.generate_content_stream(**_arguments(body))]
    return [await client.aio.models.generate_content(**_arguments(body))]


def _arguments(body: Json) -> Json:
    config = {"tools": [{"functionDeclarations": body["tools"]}], "thinkingConfig": {"includeThoughts": True}}
    config["automaticFunctionCalling"] = {"disable": True}
    return {"model": body["model"], "contents": body["contents"], "config": config}


def call_bedrock(client: Any, body: Json, stream: bool) -> Json:
    arguments = {"modelId": body["model"], "messages": body["messages"]}
    arguments |= {"toolConfig": {"tools": body["tools"]}, "inferenceConfig": {"maxTokens": 1_000}}
    return _gathered(client.converse_stream(**arguments)["stream"]) if stream else client.converse(**arguments)


def _gathered(events: Iterable[Json]) -> Json:
    """What a client makes of a stream, which must be in the order that Bedrock documents."""
    kinds, response, pieces = [], {}, defaultdict(lambda: defaultdict(str))
    for [(kind, data)] in (event.items() for event in events):
        kinds.append(kind)
        if "contentBlockIndex" not in data:
            response |= data
        for name, value in (data.get("start") or data.get("delta") or {}).items():
            for field, piece in ({"": value} if name == "text" else value).items():
                pieces[data["contentBlockIndex"]][field] += piece
    assert [kind for kind in kinds if "Block" not in kind] == ["messageStart", "messageStop", "metadata"]
    assert list(pieces) == list(range(kinds.count("contentBlockStop")))
    return response | {"output": {"message": {"role": "assistant", "content": [*map(_block, pieces.values())]}}}


def _block(fields: Json) -> Json:
    if "toolUseId" in fields:
        return {"toolUse": {**fields, "input": json.loads(fields["input"] or "{}")}}
    return {"text": fields[""]} if "" in fields else {"reasoningContent": {"reasoningText": {"text": "", **fields}}}
