"""Memory that lasts across conversations."""

from foveal.sources.memory.memory import Memory, default_store
from foveal.sources.memory.scratchpad import Scratchpad
from foveal.store.notes import Note

__all__ = ["Memory", "Note", "Scratchpad", "default_store"]
