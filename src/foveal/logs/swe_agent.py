"""SWE-agent's trajectories. `history` is the conversation, and usage is given only for the whole run."""

from msgspec import Struct

from foveal.logs.billing import counts_in
from foveal.logs.builder import Builder
from foveal.logs.decoding import Fields, decode
from foveal.logs.files import LogFile
from foveal.logs.recording import Gap, Recording, with_gaps
from foveal.wire.fields import inside, optional
from foveal.wire.model import Json

_OWN_COUNT = Gap(
    "SWE-agent logs its own estimate of the tokens, not the provider's count. It can leave out tools and their calls.",
    too_low=True,
)


class _SweInfo(Struct):
    model_stats: Json | None = None


class _SweTrajectory(Struct):
    history: list[Json]
    info: _SweInfo | None = None
    replay_config: Json | str | None = None


def recognises(fields: Fields) -> bool:
    return "trajectory" in fields and "history" in fields


def read(log: LogFile) -> list[Recording]:
    return [each for name, run in log.documents(_SweTrajectory, recognises) for each in _read(name, run)]


def _read(name: str, run: _SweTrajectory) -> list[Recording]:
    builder = Builder(name, "swe-agent", model=_model(run.replay_config or {}))
    for index, entry in enumerate(run.history):
        with inside(f"history[{index}]"):
            item = {key: entry[key] for key in ("role", "content", "tool_calls") if entry.get(key) is not None}
            for call_id in optional(entry, "tool_call_ids", list)[:1]:
                item["tool_call_id"] = call_id
            builder.add_item(item, is_copy=bool(entry.get("is_demo")))
    total = counts_in((run.info and run.info.model_stats) or {}, "tokens_sent", "tokens_received")
    return with_gaps(builder.recordings(total), _OWN_COUNT if total.input or total.output else None)


def _model(config: Json | str) -> str:
    with inside("replay_config"):
        settings = decode(config.encode(), dict) if isinstance(config, str) else config
        return optional(optional(optional(settings, "agent", dict), "model", dict), "name", str)
