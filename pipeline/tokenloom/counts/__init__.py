"""Counts the pre-tokens of a corpus into a folder, and loads them mixed and thinned."""
