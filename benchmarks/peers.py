"""Other context managers, for the prepare benchmark.

A peer is `factory(budget, clock)`, which returns a function from one Chat Completions body to another, for one
conversation. `--peer` takes a name from `PEERS`, or any other as `module:factory`.
"""

import asyncio
import os
from collections.abc import Callable, Iterable
from importlib import import_module

from benchmarks.run import BUDGET, skip

OFFLINE = {
    **dict.fromkeys(("DO_NOT_TRACK", "HEADROOM_OFFLINE", "HF_HUB_OFFLINE"), "1"),
    **dict.fromkeys(("HEADROOM_BEACON", "HEADROOM_TELEMETRY"), "off"),
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


class Harness:
    """A strategy of pydantic-ai-harness, asked to compact when `CompactionThreshold` would ask.

    It is called directly, so it is not charged for an agent's run or for the model's `prepare_messages`. Only new
    messages are converted, and each reply carries a usage, as in a live run, which spares the estimate all that came
    before. No model is called.
    """

    def __init__(self, strategy: object, budget: int) -> None:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        self._model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider("http://127.0.0.1", api_key="made-up"))
        self._strategy, self._budget, self._loop = strategy, budget, asyncio.new_event_loop()
        self._history, self._seen, self._tokens, self._tools = [], 0, 0, {}

    def __call__(self, body: dict) -> dict:
        return body | {"messages": self._loop.run_until_complete(self._view(body["messages"]))}

    async def _view(self, messages: list[dict]) -> list[dict]:
        from pydantic_ai import RunContext, RunUsage
        from pydantic_ai.capabilities import CompactionRequest
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai_harness.compaction import estimate_context_tokens, estimate_token_count

        self._history += map(self._converted, messages[self._seen :])
        self._seen, self._tokens = len(messages), estimate_context_tokens(self._history)
        if self._tokens > self._budget:
            request = CompactionRequest(reason="threshold", messages=self._history, conversation_request=None)
            context = RunContext(deps=None, model=self._model, usage=RunUsage())
            if result := await self._strategy.compact_history(context, request):
                self._history, self._tokens = result.messages, estimate_token_count(result.messages)
        # Its writer of Chat Completions has no public name.
        return await self._model._map_messages(self._history, ModelRequestParameters())

    def _converted(self, message: dict) -> object:
        from pydantic_ai import RequestUsage
        from pydantic_ai import messages as m

        text = message.get("content") or ""
        text = text if isinstance(text, str) else "".join(part.get("text", "") for part in text)
        if message["role"] == "assistant":
            calls = {call["id"]: call["function"] for call in message.get("tool_calls", ())}
            self._tools |= {key: call["name"] for key, call in calls.items()}
            parts = [m.ToolCallPart(call["name"], call["arguments"], key) for key, call in calls.items()]
            usage = RequestUsage(input_tokens=self._tokens, output_tokens=len(f"{text}{calls}") // 4)
            return m.ModelResponse([m.TextPart(text), *parts] if text else parts, usage=usage)
        if key := message.get("tool_call_id"):
            return m.ModelRequest([m.ToolReturnPart(self._tools.get(key, ""), text, key)])
        return m.ModelRequest([(m.UserPromptPart if message["role"] == "user" else m.SystemPromptPart)(text)])


def harness_clearing(budget: int, clock: Callable[[], float]) -> Harness:
    from pydantic_ai_harness.compaction import ClearToolResults

    return Harness(ClearToolResults(), budget)


def harness_window(budget: int, clock: Callable[[], float]) -> Harness:
    from pydantic_ai_harness.compaction import SlidingWindowCompaction

    return Harness(SlidingWindowCompaction(keep_tokens=budget // 2), budget)


PEERS = {"harness-clearing": harness_clearing, "harness-window": harness_window}


def installed(names: Iterable[str]) -> dict[str, Callable]:
    """The factories of those that can run here."""
    os.environ.update(OFFLINE)
    found = {}
    for name in names:
        module, _, attribute = name.partition(":")
        try:
            factory = PEERS.get(name) or getattr(import_module(module), attribute)
            factory(BUDGET, float)  # A factory imports its library only when it is called.
        except ModuleNotFoundError as error:
            skip(name, error)
        else:
            found[name] = factory
    return found
