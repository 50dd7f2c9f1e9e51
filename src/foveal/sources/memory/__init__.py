"""Memory that lasts across conversations."""

from foveal.sources.memory.memory import Memory
from foveal.sources.memory.scratchpad import Scratchpad
from foveal.store.notes import Note

__all__ = ["Memory", "Note", "Scratchpad"]
