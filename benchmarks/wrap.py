"""What `wrap` adds to a call of the Anthropic and OpenAI SDKs, against a loopback upstream that answers at once."""

import anthropic
import openai

from benchmarks.loopback import upstream
from benchmarks.run import Run
from benchmarks.timing import time_call
from benchmarks.traffic import BUDGETS, Send, time_added
from foveal.connect.wrap import wrap


def through_sdk(url: str, api: str, budget: int | None) -> Send:
    make = anthropic.Anthropic if api == "messages" else openai.OpenAI
    client = make(api_key="made-up", base_url=url if api == "messages" else f"{url}/v1")
    client = wrap(client, budget) if budget else client
    create = (client.chat.completions if api == "chat" else getattr(client, api)).create
    return lambda body: time_call(create, **body)


def main(run: Run) -> None:
    budgets = {"direct": None} | {f"wrap, {name}": budget for name, budget in BUDGETS.items()}
    with upstream() as behind:
        time_added(run, lambda api: {name: through_sdk(behind.url, api, budget) for name, budget in budgets.items()})


if __name__ == "__main__":
    main(Run.from_arguments())
