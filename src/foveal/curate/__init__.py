"""The pure core: when to cut, what to keep and how it reads."""
