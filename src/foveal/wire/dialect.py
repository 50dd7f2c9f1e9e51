"""What Foveal asks of a format beyond reading and writing it: its routes, its rules, and changes to a request.

The defaults are what most formats do. Nothing outside this package asks which format it has. To add one, subclass
`Dialect` and `Reply`, and list the dialect in `formats`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from msgspec import Struct

from foveal.wire.blocks import REASONING_TYPES, as_blocks, markers_in, plus_text, with_text
from foveal.wire.codec import Codec, Unit, Units
from foveal.wire.fields import FieldError, objects_in, optional, without
from foveal.wire.model import Json, Message, Request, Result, Role, Tool, Traits, Usage
from foveal.wire.reply import Reply
from foveal.wire.rules import unpaired

MARKER_LIMIT = 4
EPHEMERAL = {"type": "ephemeral"}
_LIFETIMES = {"in_memory": 300, "5m": 300, "30m": 1_800, "1h": 3_600, "12h": 43_200, "24h": 86_400}
_CONSTRAINTS = {"grammar", "json_schema", "guided_json", "guided_regex", "guided_choice", "structured_outputs"}
"""How local servers are asked for a reply of a certain form."""
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
_SHAPING = {*_CONSTRAINTS, "n", "output_config", "output_format", "response_format", "text"}


class Edit(Struct, frozen=True):
    """A change to one part of a user or tool message. The model's own messages are never edited."""

    part: int
    text: str
    replaces: Literal["text", "all", "nothing"] = "text"
    """`text` leaves a result's media in place, `all` removes that too, and `nothing` appends."""


class Marks(Struct, frozen=True):
    """The messages of a view on which a cache marker would save money. Each format uses those that it needs."""

    carried: Sequence[tuple[int, Json]] = ()
    """The client's markers from removed messages, each with the message that is to take it over."""
    task: int | None = None
    end: int | None = None
    model: str = ""


class Dialect(Codec):
    route: ClassVar[str]
    """How the path of a call to the model ends."""
    stream_route: ClassVar[str] = ""
    """Likewise for a streamed call, in a format whose URL names the model and asks for the stream."""
    maker: ClassVar[str] = "openai"
    """The provider that defines the format. The proxy sends the route to its upstream."""
    reply: ClassVar[type[Reply]]
    reply_field: ClassVar[str]
    limit_field: ClassVar[str]
    """Where a new request limits its reply."""
    settings_field: ClassVar[str] = ""
    """The object that holds that limit, unless the body itself does."""
    text_type: ClassVar[str] = "text"
    pairs_at_once: ClassVar[bool] = True
    """Whether results must come straight after their calls."""
    joins_replies: ClassVar[bool] = False
    """Whether neighbouring messages of the model's count as one reply."""
    reply_spans_items: ClassVar[bool] = False
    """Whether one call to the model may add several items to the list."""
    alternates: ClassVar[bool] = False
    """Whether the user and the model must take turns, whatever the model."""
    caches_unasked: ClassVar[bool] = True
    """False where Claude caches only up to a marker, so that Foveal sets one for a client that has none."""
    most_tools: ClassVar[int] = 10_000
    most_bytes: ClassVar[int] = 50_000_000
    strips_reasoning: ClassVar[bool] = False
    """Whether voided reasoning must be taken out. Responses drops its own, and refuses a call parted from it."""
    loads_tools: ClassVar[bool] = False
    """Whether `loading` can bring in a tool without a new tool list."""
    takes_schema: ClassVar[bool] = False
    """Whether `with_schema` can hold a reply to a schema."""
    may_ignore_reasoning: ClassVar[bool] = False
    """Whether some servers never read the reasoning that a client sends back."""

    def result_field(self, item: Json) -> str | None:
        """Where an item or block that is a result keeps its content, if that is content which `edit` can change."""
        return None

    def violations(self, request: Request) -> Iterator[str]:
        """Each reason that the provider would have to refuse the request, as far as a rewriter can give it one."""
        messages = [(each, self.traits(each) if each.items else Traits()) for each in request.messages]
        yield from unpaired(messages, at_once=self.pairs_at_once, joins_replies=self.joins_replies)
        if len(self.tools_in(request.body)) > self.most_tools:
            yield f"there are more than {self.most_tools} tools"

    def serves(self, path: str) -> bool:
        return path.endswith(self.route)

    def is_streamed(self, body: Json, path: str = "") -> bool:
        return path.endswith(self.stream_route) if self.stream_route else bool(body.get("stream"))

    def why_unreadable(self, path: str, query: Mapping[str, str]) -> str:
        """Why Foveal could not read the reply to a call at this URL. Empty if it could."""
        return ""

    def address(self, base: str, model: str) -> str:
        """The path of a call to the model, given that of a base URL as the SDKs take it, or the whole of it."""
        return base if base.endswith(self.route) else f"{base or '/v1'}{self.route}"

    def posted(self, body: Json) -> Json:
        """The body without what `address` has put in the URL."""
        return without(body, "model", "modelId") if self.stream_route else body

    def headers(self, key: str) -> dict[str, str]:
        """What a client of Foveal's own sends with each call."""
        return {"authorization": f"Bearer {key}"} if key else {}

    def new_fields(self, max_tokens: int, *, goes_on: bool = False) -> Json:
        """A new request's settings. `goes_on` says that later requests will extend it."""
        limit = {self.limit_field: max_tokens}
        return {self.settings_field: limit} if self.settings_field else limit

    def deferring(self, listed: list[Json], own: list[Json], deferred: list[Json], loaded: list[Json]) -> list[Json]:
        """The tool list: the client's `listed` tools, Foveal's `own`, those a search `loaded`, and the `deferred`."""
        return listed + own + loaded

    def loading(self, unit: Unit, call_id: str, tools: Sequence[Tool]) -> Unit:
        """The result of a tool search, rewritten so that the provider loads the tools that were found."""
        return unit

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        *before, item = unit
        if self.result_field(item) or not isinstance(item.get("content"), list | tuple):
            return (*before, self._edit_field(item, self.result_field(item) or "content", edit))
        blocks = list(item["content"])
        block = blocks[edit.part]
        if field := self.result_field(block):
            blocks[edit.part] = self._edit_field(block, field, edit)
        else:
            blocks[edit.part : edit.part + 1] = as_blocks(self._edited([block], edit), self.text_type)
        return (*before, {**item, "content": blocks})

    def _edit_field(self, parent: Json, field: str, edit: Edit) -> Json:
        return {**parent, field: self._edited(parent.get(field), edit)}

    def _edited(self, content: Any, edit: Edit) -> str | list[Json]:
        if edit.replaces == "nothing":
            return plus_text(content, edit.text, self.text_type)
        return with_text(content, edit.text, self.text_type, keep_media=edit.replaces == "text")

    def without_reasoning(self, unit: Unit) -> Unit:
        """The message with its bound reasoning removed. Empty if it held nothing else."""
        return unit

    def traits(self, message: Message) -> Traits:
        is_editable = message.role in ("user", "tool")
        return Traits(tuple(c.id for c in message.calls), tuple(r.call_id for r in message.results), is_editable)

    def write_note(self, content: str | list[Json], role: Role = "user") -> Unit:
        return ({"role": role, "content": content},)

    def guarding(self, note: Unit, removed: Units) -> Unit:
        """Foveal's note, with any text that it quotes from a guardrail's block put back under that guardrail."""
        return note

    def arrange(self, messages: Sequence[Message | None]) -> Sequence[int]:
        """Which messages of a view to send, in what order. None stands for a note of Foveal's."""
        return range(len(messages))

    def joined(self, first: Unit, second: Unit) -> Unit | None:
        """Two neighbouring messages of the user's as one, if both are plain messages."""
        if not (len(first) == len(second) == 1 and first[0].get("role") == second[0].get("role") == "user"):
            return None
        one, other = (as_blocks(unit[0]["content"], self.text_type) for unit in (first, second))
        # Texts are joined in one way whether they come as strings or as blocks, which a moving marker makes of them.
        if one and other and "text" in one[-1] and "text" in other[0]:
            other[0] = {**one[-1], **other[0], "text": f"{one.pop()['text']}\n\n{other[0]['text']}"}
        is_plain = not one and len(other) == 1 and other[0].keys() == {"type", "text"}
        return ({**second[0], **first[0], "content": other[0]["text"] if is_plain else one + other},)

    def without_dangling(self, units: list[Unit]) -> list[Unit]:
        """A view without citations of documents that have been replaced by placeholders."""
        return units

    def markers_in(self, values: Any) -> list[Json]:
        return markers_in(values)

    def all_markers(self, body: Json, items: Sequence[Json]) -> list[Json]:
        """The cache markers of a request with these items, in the order in which they apply."""
        places = (self.tools_in(body), body.get(self.system_field), items, [body])
        return [marker for place in places for marker in self.markers_in(place)]

    def cache_lifetime(self, body: Json, markers: Sequence[Json]) -> int | None:
        """The seconds for which the request asks that its messages be cached, or None if it does not say."""
        asked = [*markers, body.get("cache_control"), body.get("prompt_cache_options")]
        names = [each.get("ttl", "5m" if "type" in each else "") for each in asked if isinstance(each, dict)]
        names.append(body.get("prompt_cache_retention"))
        return next((_LIFETIMES[name] for name in map(str, reversed(names)) if name in _LIFETIMES), None)

    def place_markers(self, body: Json, units: list[Unit], marks: Marks) -> None:
        """Changes a view in place. A cache that needs no markers gets only the client's."""
        for at, marker in marks.carried:
            self._mark(body, units, at, marker)

    def _mark(self, body: Json, units: list[Unit], at: int, marker: Json | None) -> None:
        while at and units[at] and self.is_system(units[at]) and units[at][-1].keys() != {"role", "content"}:
            at -= 1  # A system message that lapses, or only changes a setting, takes no marker.
        later = self.markers_in([item for unit in units[at:] for item in unit])
        if units[at] and len(self.all_markers(body, [item for unit in units for item in unit])) < MARKER_LIMIT:
            # Longer lifetimes must come first, so a marker of our own lives as long as the next one does.
            later += self.markers_in([body])
            units[at] = (*units[at][:-1], self.with_marker(units[at][-1], marker or [*later, EPHEMERAL][0]))

    def with_marker(self, item: Json, marker: Json) -> Json:
        """The item with a marker on its last block, or as it was if that block has one or cannot take one."""
        field = "output" if "output" in item else "content"
        if not (blocks := as_blocks(item.get(field), self.text_type)):
            return item
        *before, last = blocks
        key = "cache_control" if "type" in marker else "prompt_cache_breakpoint"  # Gateways take Anthropic's anywhere.
        if not isinstance(last, dict) or key in last or last.get("type") in REASONING_TYPES or last.get("text") == "":
            return item
        return {**item, field: [*before, {**last, key: dict(marker)}]}

    def caching_all_but_last(self, body: Json) -> Json:
        """The request, marked to share its cache with others that differ only in their last message."""
        return body

    def continued(self, body: Json, items: Sequence[Json], responses: Sequence[Json]) -> Json:
        """The request as a client would send it after these responses, which added these items."""
        return {**body, self.list_field: [*self.items(body), *items]}

    def with_results(self, ours: Sequence[Result], theirs: Unit) -> list[Json]:
        """Foveal's results ahead of the client's next message, which holds its results for the same reply."""
        first, *rest = *self.write_message(Message("tool", tuple(ours))), *theirs
        are_users = rest and first.get("role") == rest[0].get("role") == "user"
        if are_users and isinstance(blocks := rest[0]["content"], list | tuple):  # One message must hold them all.
            return [{**rest[0], "content": [*first["content"], *blocks]}]
        return [first, *rest]

    def chain_link(self, body: Json) -> str:
        """The id of the response that a request goes on from, in place of sending the history."""
        return ""

    def relinked(self, body: Json, response_id: str, items: Sequence[Json]) -> Json:
        """The request, changed to go on from the response with this id, and with `items` ahead of its own."""
        return body

    def link_ids(self, body: Json, responses: Sequence[Json]) -> list[str]:
        """The ids by which a later request could go on from these responses."""
        return []

    def thinking(self, body: Json, budget: int | None) -> Json:
        """The request with Claude's thinking on: within a budget, or else as the model sees fit."""
        return body

    def prewarming(self, body: Json) -> Json | None:
        """The request in a form that renews its cache and generates nothing, where the provider has one."""
        return None

    def holds_whole_history(self, body: Json) -> bool:
        """False when the provider keeps earlier turns itself, beyond Foveal's reach."""
        return True

    def repeats_a_request(self, body: Json) -> bool:
        """Whether the provider will compare the request with the last one, and refuse any difference."""
        return False

    def asks_for_summary(self, body: Json) -> bool:
        """Whether the provider is to summarise the history, after which the client discards its own."""
        return False

    def clears_results(self, body: Json) -> bool:
        """Whether the provider is told that it may drop old tool results, so that the model may not see them."""
        edits = managed.get("edits") if isinstance(managed := body.get("context_management"), dict) else managed
        clears = any(str(edit.get("type")).startswith(("clear_tool_uses", "compact")) for edit in objects_in(edits))
        return clears or body.get("truncation") == "auto"

    def tool_choice(self, body: Json) -> Literal["free", "any", "fixed"]:
        """The model may do as it likes, must call some tool, or is held to certain tools or to none."""
        choice = body.get("tool_choice") or "auto"
        kind = choice.get("type") if isinstance(choice, dict) else choice
        return "free" if kind == "auto" else "any" if kind in ("any", "required") else "fixed"

    def takes_rounds(self, body: Json) -> bool:
        """Whether a reply can be joined from several rounds. One that must fit a schema, or has variants, cannot."""
        if body.keys().isdisjoint(_SHAPING):
            return True
        nested = (body.get(name) for name in ("output_config", "text"))
        formats = [body.get("response_format"), body.get("output_format")]
        formats += (options.get("format") for options in nested if isinstance(options, dict))
        structured = any(isinstance(shape, dict) and shape.get("type") != "text" for shape in formats)
        return not (structured or body.keys() & _CONSTRAINTS) and body.get("n") in (None, 1)

    def leaves_tool_choice_free(self, body: Json) -> bool:
        """Whether the model may call any declared tool or answer in prose, as it likes."""
        return self.tool_choice(body) == "free" and self.takes_rounds(body)

    def forbidding_calls(self, body: Json) -> Json:
        """The request with its tools still declared, since the history may call them, but none to be called now."""
        return {**body, "tool_choice": "none"}

    def with_schema(self, body: Json, name: str, schema: Json) -> Json:
        """The request, asking for a reply in JSON that fits the schema."""
        return body

    def reply_limit(self, body: Json) -> int:
        settings = optional(body, self.spelling(body, self.settings_field), dict) if self.settings_field else body
        return next((limit for limit in map(settings.get, _REPLY_LIMITS) if isinstance(limit, int) and limit > 0), 0)

    def with_room_to_reply(self, body: Json, tokens: int) -> Json:
        """The request with no stop sequences, and with its limit on the reply, if any, raised to at least `tokens`."""
        if not (name := self.spelling(body, self.settings_field)):
            return _with_room(body, tokens)
        return {**body, name: _with_room(optional(body, name, dict), tokens)} if name in body else body


def _with_room(settings: Json, tokens: int) -> Json:
    raised = {name: max(settings[name], tokens) for name in _REPLY_LIMITS if isinstance(settings.get(name), int)}
    return without(settings, "stop", "stop_sequences", "stopSequences") | raised


def claudes_thinking(budget: int | None) -> Json:
    return {"thinking": {"type": "enabled", "budget_tokens": budget} if budget else {"type": "adaptive"}}


def tokens_in(usage: Json, *path: str) -> int:
    """A count in a usage report, where any level may be absent or null."""
    value: Any = usage
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    try:
        return int(value or 0)
    except (TypeError, ValueError, OverflowError):
        raise FieldError(".".join(("usage", *path)), f"must be a number, but is {str(value)[:40]!r}") from None


def openai_usage(usage: Json, prompt: str, reply: str) -> Usage:
    details = f"{prompt}_details"
    return Usage(
        input=tokens_in(usage, prompt),
        output=tokens_in(usage, reply),
        cache_read=tokens_in(usage, details, "cached_tokens"),
        cache_write=tokens_in(usage, details, "cache_write_tokens"),
        cache_write_long=tokens_in(usage, details, "cache_write_tokens_details", "ttl_12h_tokens"),
        reasoning=tokens_in(usage, f"{reply}_details", "reasoning_tokens"),
    )
