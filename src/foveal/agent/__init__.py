"""The reference agent and its sub-agents."""
