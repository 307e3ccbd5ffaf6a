"""Reads files, URLs, Hub datasets and Python objects as shards of Arrow batches of text."""
