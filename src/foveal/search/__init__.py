"""Ranking, shared by recall, memory, knowledge and tools."""
