"""Gemini: each event is a whole response with a piece of the reply, and a call comes in one piece.

There is no closing event. The last piece has the reason for stopping, so that piece waits. It goes out with
the next round's first or as the ending.
"""

from collections.abc import Sequence

from foveal.wire.fields import expect, optional, without
from foveal.wire.gemini.parts import UNSIGNED, parts_of
from foveal.wire.model import Json
from foveal.wire.reply import Reply, overlaid
from foveal.wire.sse import Event, frame

_BREAK = {"text": "\n\n"}
_STATUSES = {"invalid_request_error": (400, "INVALID_ARGUMENT"), "timeout_error": (504, "DEADLINE_EXCEEDED")}


def candidate_of(response: Json) -> Json:
    return expect(next(iter(optional(response, "candidates", list)), {}), dict, "candidates[0]")


def content_of(response: Json) -> Json:
    return optional(candidate_of(response), "content", dict)


def _holding(response: Json, parts: Sequence[Json], candidate: Json | None = None) -> Json:
    candidate = candidate_of(response) if candidate is None else candidate
    return {**response, "candidates": [{**candidate, "content": {"role": "model", "parts": list(parts)}}]}


class GeminiReply(Reply):
    heartbeat = frame(_holding({}, [{"text": ""}]))
    usage_field, total_field, lists_rounds = "usageMetadata", "totalTokenCount", False
    outputs = ("candidatesTokenCount", "thoughtsTokenCount")
    in_total = ("promptTokenCount", "toolUsePromptTokenCount", *outputs)
    _waiting: Sequence[Json] = ()
    _has_text = False

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._parts: list[Json] = []
        self._needs_break, self._hid_signature = self._has_text, False

    def feed(self, event: Event) -> bytes:
        data = event.json() or {}
        if data.get("error"):
            return self._hold(event, data)
        candidate, parts = candidate_of(data), parts_of(content_of(data))
        if not data or candidate.get("index"):  # Foveal has no tools in a request for several variants.
            return event.raw
        for part in parts:
            self._grow(part)
        self.response = _holding(self.response | data, self._parts, candidate_of(self.response) | candidate)
        self.opened = True
        self.altered |= any(map(self._is_own, parts))
        shown = [each for part in parts for each in self._shown(part)]
        self.spoke |= bool(shown)
        self._waiting = shown = [*self._waiting, *shown]
        if self.complete():
            self.held = self.close(self.response) if self.altered else self.held + event.raw
            return b""
        self._waiting = ()
        return frame(_holding(data, shown)) * bool(shown) if self.altered else event.raw

    def _grow(self, part: Json) -> None:
        """A signature stays on the part that it came on."""
        last = self._parts[-1] if self._parts else {}
        if "text" in part and without(part, "text") == without(last, "text") and last.keys() <= {"text", "thought"}:
            self._parts[-1:] = [{**part, "text": last.get("text", "") + part["text"]}]
        elif part != {"text": ""}:
            self._parts.append(part)

    def _shown(self, part: Json) -> list[Json]:
        if self._is_own(part):
            self._hid_signature |= "thoughtSignature" in part
            return []
        if not _is_prose(part):
            return [_signed(part) if self._hid_signature else part]
        needs_break, self._needs_break, self._has_text = self._needs_break, False, True
        return [_BREAK, part] if needs_break else [part]

    def _is_own(self, part: Json) -> bool:
        return optional(part, "functionCall", dict).get("name") in self.own

    def complete(self) -> bool:
        is_blocked = optional(self.response, "promptFeedback", dict).get("blockReason")
        return bool(candidate_of(self.response).get("finishReason") or is_blocked)

    def visible(self, response: Json) -> Json:
        parts = parts_of(content_of(response))
        hid_signature = any(self._is_own(part) and "thoughtSignature" in part for part in parts)
        return _holding(response, [_signed(p) if hid_signature else p for p in parts if not self._is_own(p)])

    @classmethod
    def cut_short(cls, response: Json) -> bool:
        return candidate_of(response).get("finishReason") not in ("STOP", None)

    def join(self, responses: Sequence[Json]) -> Json:
        parts: list[Json] = []
        for new in (parts_of(content_of(response)) for response in responses):
            parts += [_BREAK, *new] if any(map(_is_prose, parts)) and any(map(_is_prose, new)) else new
        return _holding(overlaid(responses), parts, overlaid(map(candidate_of, responses)))

    def say(self, text: str) -> tuple[Json, bytes]:
        self._waiting = [*self._waiting, *[_BREAK] * self._has_text, {"text": text}]
        return _holding({}, [{"text": text}]), b""

    def close(self, joined: Json) -> bytes:
        """The SDK keeps a reply out of its history if a piece has no parts."""
        return frame(_holding(joined, self._waiting or [{"text": ""}]))

    def fail(self, error: Json) -> bytes:
        code, status = _STATUSES.get(str(error.get("type")), (502, "UNAVAILABLE"))
        ours = {"code": code, "message": error.get("message"), "status": status}
        return frame({"error": error if isinstance(error.get("code"), int) else ours})


def _is_prose(part: Json) -> bool:
    return bool(part.get("text")) and not part.get("thought")


def _signed(part: Json) -> Json:
    """Only a reply's first call is signed. If that was Foveal's, the client's history must be valid without it."""
    return {"thoughtSignature": UNSIGNED, **part} if "functionCall" in part else part
