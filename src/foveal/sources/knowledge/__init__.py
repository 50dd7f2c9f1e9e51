"""A folder of documents, searched by passage."""

from foveal.sources.knowledge.knowledge import Knowledge
from foveal.sources.knowledge.passages import Passage

__all__ = ["Knowledge", "Passage"]
