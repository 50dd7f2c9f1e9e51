"""The rules that several formats share."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from foveal.wire.model import Message, Text, Traits


def unpaired(
    messages: Sequence[tuple[Message, Traits]], *, at_once: bool, joins_replies: bool = False
) -> Iterator[str]:
    """`at_once` wants results straight after their calls. `joins_replies` takes neighbouring replies for one."""
    waiting: dict[str, int] = {}
    running: set[str] = set()
    last = ""
    for index, (message, traits) in enumerate(messages):
        same_reply = joins_replies and message.role == last == "assistant"
        if at_once and message.role != "tool" and message.parts and not same_reply:
            yield from (f"message {at}: call {call_id} has no result" for call_id, at in waiting.items())
            waiting = {}
        for result in message.results:
            if result.call_id and waiting.pop(result.call_id, None) is None and result.call_id not in running:
                yield f"message {index}: result {result.call_id} has no call"
        running.update(traits.running)
        waiting |= {call.id: index for call in message.calls if call.id not in running}
        last = message.role
    yield from (f"message {at}: call {call_id} has no result" for call_id, at in waiting.items())


def unopened(messages: Sequence[Message]) -> Iterator[str]:
    if messages and messages[0].role == "assistant":
        yield "message 0: the model speaks first"


def empty(messages: Sequence[Message]) -> Iterator[str]:
    for index, message in enumerate(messages):
        is_blank = any(isinstance(part, Text) and not part.text.strip() for part in message.parts)
        if is_blank or not (message.parts or message.role == "system"):  # That may only change a setting.
            yield f"message {index}: content is empty"


def out_of_turn(messages: Sequence[Message]) -> Iterator[str]:
    """What servers refuse that want the user and the model to take turns."""
    for index, (first, second) in enumerate(pairwise(messages), 1):
        if second.role == "user" and first.role in ("user", "tool"):
            yield f"message {index}: a user message follows a {first.role} message"


def misplaced_system(messages: Sequence[Message]) -> Iterator[str]:
    for index, (first, second) in enumerate(pairwise(messages)):
        if _instructs(first) and second.role in ("user", "tool"):
            yield f"message {index}: a system message stands directly before a user message"


def system_before_replies(messages: Sequence[Message | None]) -> list[int]:
    """An order for Claude, in which a system message waits for the next reply, since it may not precede a user's."""
    order: list[int] = []
    waiting: list[int] = []
    for index, message in enumerate(messages):
        if message and message.role == "assistant":
            order += waiting
            waiting = []
        (waiting if message and _instructs(message) else order).append(index)
    return order + waiting


def _instructs(message: Message) -> bool:
    """Whether it is a system message whose place matters. Only one with no `content` at all may stand anywhere."""
    return message.role == "system" and (bool(message.parts) or any("content" in item for item in message.items))
