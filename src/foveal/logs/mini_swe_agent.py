"""mini-swe-agent's trajectories. Each reply carries the provider's response, and results may come as user messages."""

from msgspec import Struct

from foveal.logs.billing import billed
from foveal.logs.builder import Builder, new_call
from foveal.logs.decoding import Fields, kind_of
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording
from foveal.wire.fields import inside, optional, without
from foveal.wire.model import Json


class _MiniTrajectory(Struct):
    messages: list[Json]


def recognises(fields: Fields) -> bool:
    return kind_of(fields, "trajectory_format").startswith("mini-swe-agent")


def read(log: LogFile) -> list[Recording]:
    return [each for name, run in log.documents(_MiniTrajectory, recognises) for each in _read(name, run.messages)]


def _read(name: str, entries: list[Json]) -> list[Recording]:
    responses = any(entry.get("object") == "response" for entry in entries)
    builder = Builder(name, "mini-swe-agent", "responses" if responses else "chat")
    for index, entry in enumerate(entries):
        with inside(f"messages[{index}]"):
            item, extra = without(entry, "extra"), optional(entry, "extra", dict)
            if item.get("object") == "response":
                _add_reply(builder, optional(item, "output", list), item, extra)
            elif item.get("role") == "assistant":
                _add_reply(builder, [item], optional(extra, "response", dict), extra)
            elif item.get("role") != "exit":  # The harness's closing note, which no model sees.
                builder.add_item(item)
    return builder.recordings()


def _add_reply(builder: Builder, items: list[Json], response: Json, extra: Json) -> None:
    builder.model = optional(response, "model", str) or builder.model
    call = new_call(builder.model, response.get("created") or extra.get("timestamp"), id=optional(response, "id", str))
    builder.add_reply(items, billed(call, optional(response, "usage", dict), response))
