"""Inspect's evaluation logs. A sample's `model` events are its calls, the scorers' among them.

To save room, an event names long texts as attachments and, in newer versions, its prompt as ranges of a shared list.
An `.eval` file is a zip archive with a header, and for each sample either a file or a folder of chunks.
"""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Raw, Struct

from foveal.logs.billing import counts_in, inclusive
from foveal.logs.builder import new_call
from foveal.logs.conversations import LoggedCall
from foveal.logs.decoding import Fields, decode, fields_of
from foveal.logs.files import Located, LogFile, NotALogError, log_name
from foveal.logs.loose import read_definitions, read_messages
from foveal.logs.recording import Gap, Recording, with_gaps
from foveal.logs.telemetry import recordings
from foveal.logs.unpack import check_size, reading
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Message, Usage

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Newer versions of Inspect pack the members with Zstandard.

T = TypeVar("T")

_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE = re.compile(r"samples/.*_epoch_\d+(\.json|/sample\.json)")
_ATTACHMENT = "attachment://"
_COUNTS = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")


class _AnyEvent(Struct):
    event: str = ""
    id: Any = None
    type: Any = None
    parent_id: str | None = None
    events: list[Raw] | None = None
    """Older versions nest the events of a tool or a subtask."""


class _ModelOutput(Struct):
    model: str = ""
    choices: list[Json] = []
    usage: Json | None = None


class _ModelEvent(Struct):
    model: str = ""
    uuid: str | None = None
    span_id: str | None = None
    timestamp: Any = None
    origin: str | None = None
    input: list[Json] = []
    input_refs: list[tuple[int, int]] | None = None
    tools: list[Json] = []
    output: _ModelOutput | None = None
    cache: str | None = None


class _MessagePool(Struct):
    messages: list[Json] = []


class _EvalSample(Struct):
    id: Any = ""
    epoch: int = 1
    events: list[Raw] = []
    events_data: _MessagePool | None = None
    attachments: dict[str, str] = {}


class _EvalStats(Struct):
    model_usage: dict[str, Json] = {}


class _EvalHeader(Struct):
    stats: _EvalStats | None = None


class _EvalLog(_EvalHeader):
    samples: list[_EvalSample] | None = None


def recognises(fields: Fields) -> bool:
    return _is_log(fields) or {"epoch", "events", "target"} <= fields.keys()


def read(log: LogFile) -> list[Recording]:
    found: list[Recording] = []
    for record, fields in log.with_fields():
        if _is_log(fields):
            whole_log = decode(record, _EvalLog)
            found += _read_samples(log.name, whole_log.samples or (), whole_log)
        elif recognises(fields):
            found += _read_samples(log.name, [decode(record, _EvalSample)], _EvalHeader())
    return found


def read_archive(path: Path, data: bytes) -> list[Recording]:
    faults = (zipfile.BadZipFile, NotImplementedError, RuntimeError, ValueError)
    with reading(path, *faults), Located(str(path)), zipfile.ZipFile(io.BytesIO(data)) as opened:
        archive = _EvalArchive(path, opened)
        header = next((name for name in _HEADERS if name in archive.sizes), None)
        if header is None:
            raise NotALogError(f"{path} is a zip archive, but not one of Inspect's. If it holds logs, unpack it first.")
        check_size(path, sum(archive.sizes.values()))
        samples = map(archive.sample, filter(_SAMPLE.fullmatch, archive.sizes))
        return _read_samples(log_name(path), samples, archive.member(header, _EvalHeader))


def _read_samples(name: str, samples: Iterable[_EvalSample], header: _EvalHeader) -> list[Recording]:
    found: list[Recording] = []
    for sample in samples:
        label = f"{name}, sample {sample.id}" + f", epoch {sample.epoch}" * (sample.epoch > 1)
        found += recordings(label, "inspect", _SampleReader(sample).calls(sample.events))
    logged = sum(call.usage.output for each in found for call in each.calls if call.usage)
    usages = map(_usage, header.stats.model_usage.values() if header.stats else ())
    missing = sum(usage.output for usage in usages if usage) - logged
    gap = Gap(f"The evaluation's totals have {missing:,} more tokens out than its samples' calls.", too_low=True)
    return with_gaps(sorted(found, key=lambda each: bool(each.agent)), gap if missing > 0 else None)


def _is_log(fields: Fields) -> bool:
    return "eval" in fields and {"task", "model"} <= fields_of(fields["eval"]).keys()


class _SampleReader:
    def __init__(self, sample: _EvalSample) -> None:
        self._attachments = sample.attachments
        self._pool = list(map(self._messages, sample.events_data.messages if sample.events_data else ()))
        self._scoring: set[str | None] = set()

    def calls(self, events: Iterable[Raw]) -> Iterator[LoggedCall]:
        for raw in events:
            kind = decode(raw, _AnyEvent)
            if kind.event == "span_begin" and (kind.type in ("scorers", "scorer") or kind.parent_id in self._scoring):
                self._scoring.add(str(kind.id))
            elif kind.event == "model":
                yield from self._call(decode(raw, _ModelEvent))
            yield from self.calls(kind.events or ())

    def _call(self, event: _ModelEvent) -> Iterator[LoggedCall]:
        output = event.output or _ModelOutput()
        usage = _usage(output.usage or {})
        reply = [m for choice in output.choices[:1] for m in self._messages(choice.get("message"))]
        if event.cache == "read" or not (usage or reply):
            return  # Inspect's own cache answered, or nothing did.
        pooled = [each for start, end in event.input_refs or () for each in self._pool[start:end]]
        prompt = [message for each in pooled or map(self._messages, event.input) for message in each]
        origin = "" if event.origin == "agent" else event.origin or ("scorer" if event.span_id in self._scoring else "")
        call = new_call(output.model or event.model, event.timestamp, usage, event.uuid)
        yield LoggedCall(call, prompt, reply, read_definitions(self._resolved(event.tools)), agent=origin)

    def _messages(self, message: Any) -> list[Message]:
        return read_messages(self._resolved(message))

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self._attachments.get(value.removeprefix(_ATTACHMENT), value)
        if isinstance(value, dict):
            return {key: self._resolved(each) for key, each in value.items()}
        return list(map(self._resolved, value)) if isinstance(value, list) else value


def _usage(report: Json) -> Usage | None:
    """Older versions counted the cache in the input for some providers."""
    counts = counts_in(report, *_COUNTS, reasoning="reasoning_tokens")
    return inclusive(counts, tokens_in(report, "total_tokens"), cache_apart=True)


class _EvalArchive:
    def __init__(self, path: Path, opened: zipfile.ZipFile) -> None:
        self._path, self._opened = path, opened
        # A sample that is run again is appended under the same name, and the last one stands.
        self.sizes = {member.filename: member.file_size for member in opened.infolist()}

    def member(self, name: str, shape: type[T]) -> T:
        with Located(f"{self._path}, {name}"), self._opened.open(name) as file:
            return decode(file.read(self.sizes[name]), shape)  # No more than it declares, whatever it holds.

    def sample(self, name: str) -> _EvalSample:
        sample, folder = self.member(name, _EvalSample), name.removesuffix("/sample.json")
        if folder != name:
            sample.events = self._chunks(f"{folder}/events/", list[Raw])
            sample.events_data = _MessagePool(self._chunks(f"{folder}/messages/", list[Json]))
            texts = self._chunks(f"{folder}/attachments/", list[str])
            sample.attachments = {str(at): text for at, text in enumerate(texts)}
        return sample

    def _chunks(self, folder: str, shape: type[list[T]]) -> list[T]:
        """Each is named for the index of its first item."""
        starts = [name.removeprefix(folder).removesuffix(".json") for name in self.sizes if name.startswith(folder)]
        ordered = sorted(filter(str.isdecimal, starts), key=int)
        return [item for start in ordered for item in self.member(f"{folder}{start}.json", shape)]
