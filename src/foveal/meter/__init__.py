"""Tokens, prices and the cache model."""
