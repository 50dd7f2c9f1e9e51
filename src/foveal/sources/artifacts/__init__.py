"""Large files and results that stay outside the window. The model sees one line, and asks for the parts it needs."""

from foveal.sources.artifacts.artifact import Artifact
from foveal.sources.artifacts.shelf import Artifacts

__all__ = ["Artifact", "Artifacts"]
