"""The system prompt and tools, for logs that give them with each call."""

from msgspec.structs import replace

from foveal.logs.recording import RecordedCall, Recording
from foveal.wire.model import Tool


def with_preamble(recording: Recording) -> Recording:
    """Moves the first system prompt, and every tool ever declared, from the calls to the recording.

    A call keeps its own only where they differ.
    """
    first = next((call for call in recording.calls if call.tools is not None), None)
    if first is None:
        return recording
    system, declared = first.system or (), dict[str, Tool]()
    for each in {id(call.tools): call.tools for call in recording.calls}.values():
        declared |= {tool.name: tool for tool in each or () if tool.name not in declared}
    tools, prompt = tuple(declared.values()), [message.parts for message in system]

    def moved(call: RecordedCall) -> RecordedCall:
        return replace(
            call,
            prompt_end=len(system) + call.prompt_end,
            reply_end=len(system) + call.reply_end,
            system=None if [message.parts for message in call.system or ()] == prompt else call.system,
            tools=None if call.tools == tools else call.tools,
        )

    calls = tuple(map(moved, recording.calls))
    return replace(recording, messages=(*system, *recording.messages), calls=calls, tools=tools)
