"""Probes: how position, length, decoys and cuts change what a model can find. docs/probes.md has the method."""
