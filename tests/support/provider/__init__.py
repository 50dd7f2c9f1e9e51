"""A strict stand-in for Messages, Chat Completions, Responses, Gemini and Converse, on a loopback port.

It judges what Foveal sends, so it imports nothing from Foveal.

    def script(request: Request) -> Reply:
        if request.number < 3:
            return Reply(calls=[Call("read", {"path": "a.py"})], reasoning="I should look.")
        return Reply("Done.")

    with Provider(script, window=50_000) as provider:
        anthropic.Anthropic(base_url=provider.url, api_key="made-up")
        openai.OpenAI(base_url=f"{provider.url}/v1", api_key="made-up")
        genai.Client(api_key="made-up", http_options={"base_url": provider.url})
        boto3.client("bedrock-runtime", endpoint_url=provider.url, aws_secret_access_key=aws.SECRET, ...)
        provider.fail(Status(429), Reset(after=3))      # what happens to the next two calls
        ...
        assert provider.rejections == []
        assert provider.log[-1].usage.cached > 0

Foveal's own requests for a summary never reach the script. `summarise=` answers them, and `summaries` lists them.

`Provider(script).respond("messages", body)` applies the same rules with no HTTP, and needs no `with`.
The model is then `model` in the body, in every format.
"""

from .model import SUMMARY, Model
from .server import Provider
from .values import Break, Call, Exchange, RejectedError, Reply, Request, Reset, Stall, Status, Usage, in_turn

__all__ = [
    "SUMMARY",
    "Break",
    "Call",
    "Exchange",
    "Model",
    "Provider",
    "RejectedError",
    "Reply",
    "Request",
    "Reset",
    "Stall",
    "Status",
    "Usage",
    "in_turn",
]
