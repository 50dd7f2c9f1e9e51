"""Foveal decides what an LLM agent sees on each call."""
