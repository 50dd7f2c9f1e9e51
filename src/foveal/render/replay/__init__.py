"""The results of a replay, for the terminal, for a page and as JSON."""
