"""Request and response pairs in any of the three wire formats, as gateways, recorders and NeMo Gym write them."""

from foveal.logs.billing import billed
from foveal.logs.builder import Builder, new_call
from foveal.logs.conversations import Conversations, LoggedCall
from foveal.logs.decoding import Fields, fields_of
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording
from foveal.wire.fields import inside, optional
from foveal.wire.formats import dialect_of
from foveal.wire.model import Json, Message, Request, Usage

_REQUESTS = ("request", "responses_create_params")
_API_BY_REPLY = {"choices": "chat", "output": "responses", "content": "messages"}


def recognises(fields: Fields) -> bool:
    requests = (fields_of(fields.get(name)) for name in _REQUESTS)
    return "response" in fields and any("messages" in request or "input" in request for request in requests)


def read(log: LogFile) -> list[Recording]:
    conversations, rollouts = Conversations(log.name, "pairs"), []
    held: dict[str, tuple[Message, ...]] = {}  # What the provider keeps for `previous_response_id`.
    for name, pair in log.documents(dict, recognises):
        request, response = _request(pair), optional(pair, "response", dict)
        if response.get("error") or not response:
            continue  # A refused call is not billed, and its retry follows.
        dialect = dialect_of(request.body, request.api)
        stamp = pair.get("timestamp") or pair.get("time") or response.get("created_at") or response.get("created")
        with inside("response"):
            reply = dialect.read_items(dialect.reply_items(response))
            report = optional(response, "usage", dict) or optional(pair, "usage", dict)
            model, reply_id = optional(response, "model", str) or request.model, optional(response, "id", str)
            call = billed(new_call(model, stamp, id=reply_id), report, response)
        if any(message.role != "assistant" for message in reply) and "responses_create_params" in pair:
            rollouts += _rollout(name, request, reply, call.usage)
            continue
        history = (*held.get(dialect.chain_link(request.body), ()), *request.messages)
        for link in dialect.link_ids(request.body, [response]):
            held[link] = (*history, *reply)
        conversations.add(LoggedCall(call, request.system + history, reply, request.tools, api=request.api))
    return conversations.recordings() + rollouts


def _request(pair: Json) -> Request:
    field = next(name for name in _REQUESTS if name in pair)
    response = optional(pair, "response", dict)
    api = next((api for name, api in _API_BY_REPLY.items() if name in response), None)
    with inside(field):
        return dialect_of(pair[field], api).read(pair[field])


def _rollout(name: str, request: Request, output: list[Message], usage: Usage | None) -> list[Recording]:
    """A whole episode given as one response, with its tools' results among the output."""
    builder = Builder(name, "nemo-gym", request.api, request.model)
    builder.tools = request.tools or None
    builder.add(request.system + request.messages)
    builder.add_items((item for message in output for item in message.items), "response.output")
    return builder.recordings(usage)
