"""Tries on a real provider what Foveal assumes of every provider, and says so in words that are safe to paste.

Most checks share one made-up conversation, about a clerk who reads cargo lists, so that the cache keeps them cheap.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from math import isinf
from random import Random
from typing import Literal, TypeAlias

from msgspec import Struct

from foveal.agent.endpoint import Endpoint, EndpointError, Tally
from foveal.context import Context
from foveal.context.session import Prepared, Session
from foveal.errors import FovealError, InputError
from foveal.measure.trials.asking import user
from foveal.meter.models import claude_version, model_named, price
from foveal.meter.sizes import count_request
from foveal.meter.tokens import count_text
from foveal.wire.complaints import ABOUT_THE_CALLER, overflow_in
from foveal.wire.fields import object_in, to_json
from foveal.wire.model import Call, Json, Message, Reasoning, Result, Text, Tool, Usage

Finding: TypeAlias = tuple[Literal["pass", "fail", "not applicable"], str]
"""An outcome, and the detail behind it."""

_LARGEST_WINDOW = 2_100_000
_COUNT_ERROR, _FRAMING = 0.1, 100
"""How far a count may be off: by a share, or in a short prompt by what a template puts around it."""
_READ = 0.8
"""The part of a prompt that must come from the cache."""
_USUAL_REPLY = 150
_THINKING = 1_024
_NO_CUT: Finding = ("not applicable", "it needs a cut that was accepted")
# Keys, addresses and the ids of accounts have many forms. So a word is shown only if it has one of these.
_HARMLESS = re.compile(
    r"""[(\["'`]*([A-Za-z][a-z_']{0,23}|[A-Z_]{1,20}|\d[\d,]{0,8}|[<>=]{1,2}"""
    r"""|(messages|input|contents|tools)(\.[a-z_]{1,20}|\.\d{1,4}|\[\d{1,4}\])+)[)\]"'`.,:;!?]*"""
)
_MOST_WORDS = 50

_READ_TOOL = Tool(
    "read",
    "Reads a cargo list. Each list can be read only once.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
_LISTS = 8
_GO_ON = "Reply with the word OK."
_LOOK_BACK = "What stood at the end of the first line of the second list that you read? I need it exactly."
_READ_ONE = "Work out which is larger, 17 * 23 or 19 * 21. Then call read, with the larger product as the path."
_LEAST_WINDOW = 2_048
_ROOMY = 16_000
_SURELY_CACHED = 4_096
"""Some providers cache no shorter prompt."""


class _Sizes(Struct, frozen=True):
    """In tokens."""

    preface: int = _SURELY_CACHED + 300
    history: int = 2_400
    reply: int = 2_048

    @classmethod
    def within(cls, window: int | None) -> "_Sizes":
        """A small window most often means a local server, which caches a prompt of any length."""
        if not window or window >= _ROOMY:
            return cls()
        return cls(0, min(2_400, window * 3 // 10), min(1_024, window // 16))


class _TalkStep(Struct, frozen=True):
    prepared: Prepared
    response: Json
    usage: Usage
    reply: list[Message]

    @property
    def calls(self) -> list[Call]:
        return [call for message in self.reply for call in message.calls]


class _Talk:
    """One conversation, sent through Foveal. Nothing is mended on the way, so that a refusal shows."""

    def __init__(self, endpoint: Endpoint, body: Json) -> None:
        self._endpoint, self._dialect, self._context = endpoint, endpoint.dialect, Context()
        self.body = body

    def say(self, text: str) -> None:
        if self._dialect.read(self.body).messages[-1].role == "tool":  # Some servers want a reply in between.
            self._add(self._dialect.write_note("OK", "assistant"))
        self._add(self._dialect.write_message(user(text)))

    def cut(self) -> bool:
        """Has Foveal cut the next request, as it would on an overflow. False if there is nothing to cut."""
        self._session().prepare()
        return self._session().overflowed()

    def shows(self, text: str) -> bool:
        return text in to_json(self._session().prepare())

    def send(self) -> _TalkStep:
        """One call. Its reply joins the history, with a result for each of its calls."""
        session = self._session()
        prepared = session.curate()
        response = self._endpoint.send(prepared.body)
        session.record(response)
        step = _TalkStep(prepared, response, self._endpoint.usage(response), self._endpoint.reply(response))
        results = tuple(session.answer(call) or Result(call.id, "That list is empty.") for call in step.calls)
        items = self._dialect.reply().sendable(self._dialect.reply_items(response))
        self._add(items or self._dialect.write_note("OK", "assistant"))
        if results:
            self._add(self._dialect.write_message(Message("tool", results)))
        return step

    def _add(self, items: Sequence[Json]) -> None:
        self.body = {**self.body, self._dialect.list_field: [*self._dialect.items(self.body), *items]}

    def _session(self) -> Session:
        return self._context.session(self.body, api=self._dialect.api)


class Checks:
    def __init__(self, endpoint: Endpoint, window: int | None = None, secrets: Sequence[str] = ()) -> None:
        self._endpoint, self._model, self._window = endpoint, model_named(endpoint.model), window
        self._secrets = secrets
        self._talk: _Talk | None = None
        """The shared conversation, once a cut of it has been accepted."""
        self._steps: list[_TalkStep] = []
        self._is_cached = False

    def estimate(self) -> Tally:
        """If all goes well. A cut rewrites the cache, and the other calls read it."""
        sizes = self._sizes
        shared, own = (
            self._model.density * count_request(self._endpoint.dialect.read(body)) for body in self._bodies()
        )
        written = [Usage(round(size), _USUAL_REPLY, 0, round(size)) for size in (shared, 0.8 * shared, own, own)]
        read = [Usage(round(0.8 * shared), min(_USUAL_REPLY, sizes.reply), round(0.75 * shared))] * 4
        return sum((Tally(1, usage, price(self._model.name, usage)) for usage in written + read), Tally())

    def run(self) -> Iterator[tuple[str, Finding]]:
        """Each assumption and its finding. Raises `FovealError` if the provider is out of reach, or at the limit."""
        try:
            self._endpoint.send(self._endpoint.body(_GO_ON, max_tokens=16))
        except EndpointError as error:
            raise self._stop(error) from None
        checks: dict[str, Callable[[], Finding]] = {
            "an overflow is recognised": self._overflow,  # First, since it may tell the window.
            "a cut is accepted": self._cut,
            "the cache is read between cuts": self._cache,
            "pre-warming is a read": self._prewarming,
            "counts are right": self._counts,
            "the model uses recall": self._recall,
            "a cut is accepted in a tool round with reasoning": self._cut_with_reasoning,
        }
        for assumption, check in checks.items():
            try:
                yield assumption, check()
            except EndpointError as error:
                if error.status in (0, *ABOUT_THE_CALLER):
                    raise self._stop(error) from None
                yield assumption, ("fail", f"refused with {self._complaint(error)}")

    def _overflow(self) -> Finding:
        """Far past any window, since a listed one may be out of date and a request that fits would be billed."""
        size = int(1.5 * self._window if self._window else 1.1 * max(_LARGEST_WINDOW, self._model.window or 0))
        try:
            billed = self._endpoint.usage(self._endpoint.send(self._endpoint.body(" the" * size, max_tokens=16))).input
        except EndpointError as error:
            if error.status in (0, *ABOUT_THE_CALLER):
                return "not applicable", f"it never reached the model: {self._complaint(error)}"
            if not (found := overflow_in(error.content.decode(errors="replace"), error.status, size)):
                raise
            self._window = self._window or found.window
            return "pass", f"the error names a window of {found.window:,}" if found.window else "it names no window"
        if billed >= _READ * size:
            return "not applicable", f"the provider took {billed:,} tokens"
        self._window = billed if billed >= _LEAST_WINDOW else self._window
        return "fail", f"of about {size:,} tokens the provider counted {billed:,}, and gave no error"

    def _cut(self) -> Finding:
        talk = _Talk(self._endpoint, self._bodies()[0])
        talk.say(_GO_ON)
        try:
            self._steps.append(talk.send())
        except EndpointError as error:  # No fault of a cut, and nothing else can be tried.
            raise self._stop(error) from None
        talk.say(_GO_ON)
        if not talk.cut():
            return "not applicable", "the window leaves nothing that a cut could remove"
        self._steps.append(talk.send())
        self._talk = talk
        return "pass", "{:,} tokens became {:,}".format(*(step.prepared.account.tokens for step in self._steps))

    def _cache(self) -> Finding:
        if not (talk := self._talk):
            return _NO_CUT
        for _ in range(2):  # Some providers promise only to try.
            talk.say(_GO_ON)
            self._steps.append(talk.send())
            before, after = (step.usage for step in self._steps[-2:])
            if not before.input:
                return "not applicable", "the provider reports no usage"
            detail = f"{min(after.cache_read, before.input):,} of the last call's {before.input:,} tokens were read"
            if after.cache_read >= _READ * before.input:
                self._is_cached = True
                return "pass", detail
        if not (after.cache_read or self._sizes.preface):
            return "not applicable", "nothing was read, but in this window the prompt may be too short to be cached"
        report = to_json(self._steps[-1].response.get(self._endpoint.dialect.reply.usage_field))
        is_cheaper = self._model.window and self._model.cache.read < 1
        return ("fail", detail) if is_cheaper or "cache" in report else ("not applicable", "no cache is reported")

    def _prewarming(self) -> Finding:
        if not self._is_cached:
            return "not applicable", "it needs a cache that is read"
        prices, last = self._model.cache, self._steps[-1]
        body = self._endpoint.dialect.prewarming(last.prepared.body)
        if body is None or prices.write <= 1 or isinf(prices.lifetime):
            return "not applicable", "Foveal never pre-warms this model in this format"
        usage = self._endpoint.usage(self._endpoint.send(body))
        is_read = usage.cache_read >= _READ * last.usage.input and usage.output <= 1
        detail = f"{usage.cache_read:,} of {last.usage.input:,} tokens were read, and {usage.output:,} generated"
        return "pass" if is_read else "fail", detail

    def _counts(self) -> Finding:
        """The first call calibrates the count, so the later ones judge it."""
        if not (pairs := [(step.prepared.account.tokens, step.usage.input) for step in self._steps[1:]]):
            return _NO_CUT
        counted, billed = max(pairs, key=lambda pair: abs(pair[0] - pair[1]))
        if not billed:
            return "fail", "the provider reports no usage, so Foveal cannot correct its counts"
        detail = f"at worst, Foveal counted {counted:,} where the provider counted {billed:,}"
        return "pass" if abs(counted - billed) <= max(_COUNT_ERROR * billed, _FRAMING) else "fail", detail

    def _recall(self) -> Finding:
        if not (talk := self._talk):
            return _NO_CUT
        answer = _answer_in(_history(self._sizes, seed=1))
        talk.say(_LOOK_BACK)
        if talk.shows(answer):
            return "not applicable", "the answer had stayed in view"
        step = talk.send()
        if not any(call.name in step.prepared.own_tools for call in step.calls):
            return "fail", "asked about what had left its view, it did not call recall"
        talk.send()
        return "pass", "it called recall, and the result was accepted"

    def _cut_with_reasoning(self) -> Finding:
        if not self._talk:
            return _NO_CUT
        body, version = self._bodies()[1], claude_version(self._model.name)
        if version and self._sizes.reply > _THINKING:
            body = self._endpoint.dialect.thinking(body, None if version >= (4, 6) else _THINKING)
        talk = _Talk(self._endpoint, body)
        talk.say(_READ_ONE)
        try:
            step = talk.send()
        except EndpointError as error:
            return "not applicable", f"no such round could be started: {self._complaint(error)}"
        if not step.calls or not any(isinstance(part, Reasoning) for message in step.reply for part in message.parts):
            return "not applicable", "the model returned no reasoning" if step.calls else "the model called no tool"
        if not talk.cut():
            return "not applicable", "the window leaves nothing that a cut could remove"
        is_removed = talk.send().prepared.account.reasoning_removed
        return "pass", "its reasoning was left out, as this model requires" if is_removed else "its reasoning was kept"

    @property
    def _sizes(self) -> _Sizes:
        window = self._window or self._model.window
        if window and window < _LEAST_WINDOW:
            raise InputError(f"The checks need a window of {_LEAST_WINDOW:,} tokens, and this one has {window:,}.")
        return _Sizes.within(window)

    def _bodies(self) -> list[Json]:
        """How the shared conversation begins, and the one with reasoning, which needs no cache."""
        sizes = self._sizes
        return [
            self._endpoint.body(_history(sizes, seed), system, [_READ_TOOL], sizes.reply)
            for seed, system in ((1, _system_prompt(sizes)), (2, ""))
        ]

    def _stop(self, error: EndpointError) -> FovealError:
        return FovealError(f"The checks cannot go on, since a call failed with {self._complaint(error)}")

    def _complaint(self, error: EndpointError) -> str:
        """A provider's error, less anything that could name the caller or the server."""
        if not error.status:
            return "no response"
        body = object_in(error.content)
        said = body.get("error") or body
        text = str((said.get("message") if isinstance(said, dict) else said) or "")
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "\0")
        words = (word if _HARMLESS.fullmatch(word) else "..." for word in text.split()[:_MOST_WORDS])
        return f"status {error.status}: {' '.join(words) or 'no message'}"


def public_name(model: str) -> str:
    """Without the folder of a local file, the account in an ARN, or the owner of a fine-tuned model."""
    name = re.split(r"[/\\]", model)[-1]
    return re.sub(r"[^\w.:@-]", "?", ":".join(name.split(":")[:2]) if name.startswith("ft:") else name)[:80]


def _system_prompt(sizes: _Sizes) -> str:
    prices = _lines("Berth {} was rented by the merchant and entered under the licence {}", sizes.preface, Random(0))
    return f"You keep the records of a harbour. Be brief.\n{prices}".strip()


def _history(sizes: _Sizes, seed: int) -> list[Message]:
    random, messages = Random(seed), [user("Read the cargo lists, one by one.")]
    for number in range(1, _LISTS + 1):
        call_id = f"call{number:05}"  # Mistral wants nine characters.
        call = Call(call_id, _READ_TOOL.name, to_json({"path": f"list{number}.txt"}))
        cargo = _lines(
            "Crate {} was inspected by the customs officer and closed with the seal {}", sizes.history // _LISTS, random
        )
        messages += [Message("assistant", (call,)), Message("tool", (Result(call.id, cargo),))]
    return [*messages, Message("assistant", (Text("I have read them all."),))]


def _answer_in(messages: list[Message]) -> str:
    """What `_LOOK_BACK` asks for."""
    second = [result for message in messages for result in message.results][1]
    return second.text.splitlines()[0].split()[-1]


def _lines(form: str, tokens: int, random: Random) -> str:
    lines: list[str] = []
    while tokens > 0:
        lines.append(form.format(len(lines) + 1, random.randrange(10_000, 100_000)))
        tokens -= count_text(f"{lines[-1]}\n")
    return "\n".join(lines)
