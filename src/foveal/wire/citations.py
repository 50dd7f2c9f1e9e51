"""Anthropic's citations, which name a document by its place among all those in the request.

The client reads the model's citations against its own history, so the numbering must never change. A document that
leaves the view therefore leaves a small stand-in.
"""

from collections.abc import Iterator
from typing import Any

from foveal.wire.fields import objects_in, without
from foveal.wire.model import Json
from foveal.wire.units import Unit

_GONE = "[No longer shown.]"
_INDEXES = {"document": "document_index", "search_result": "search_result_index"}


def stand_ins(content: Any) -> tuple[Json, ...]:
    return tuple(_stand_in(block) for block in _citable(content))


def without_dangling(units: list[Unit]) -> list[Unit]:
    """A view without the citations of text that it no longer holds."""
    blocks = list(_citable([item for unit in units for item in unit]))
    gone = {
        (field, at)
        for kind, field in _INDEXES.items()
        for at, block in enumerate(each for each in blocks if each["type"] == kind)
        if block.items() >= _stand_in(block).items()
    }

    def dangles(citation: Json) -> bool:
        return citation.get("cited_text") != _GONE and any((f, citation.get(f)) in gone for f in _INDEXES.values())

    def cleaned(block: Any) -> Any:
        cited = list(objects_in(block.get("citations"))) if isinstance(block, dict) else []
        kept = [citation for citation in cited if not dangles(citation)]
        if kept == cited:
            return block
        return {**block, "citations": kept} if kept else without(block, "citations")

    return [
        tuple(
            {**i, "content": [*map(cleaned, i["content"])]} if isinstance(i.get("content"), list) else i for i in unit
        )
        for unit in units
    ]


def _citable(content: Any) -> Iterator[Json]:
    for block in objects_in([content] if isinstance(content, dict) else content):
        if block.get("type") not in ("document", "search_result"):
            yield from _citable(block.get("content"))
        elif isinstance(setting := block.get("citations"), dict) and setting.get("enabled"):
            yield block


def _stand_in(block: Json) -> Json:
    named: Json = {name: block[name] for name in ("type", "title", "citations") if name in block}
    if block["type"] == "document":
        return {**named, "source": {"type": "text", "media_type": "text/plain", "data": _GONE}}
    return {**named, "source": block.get("source"), "content": [{"type": "text", "text": _GONE}]}
