"""Layered instruction files: the user's own, then the project's, then each folder's down to the working one."""

from foveal.sources.instructions.layers import Instructions, Layer, Passage
from foveal.sources.instructions.loading import load_instructions

__all__ = ["Instructions", "Layer", "Passage", "load_instructions"]
