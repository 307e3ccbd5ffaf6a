"""Turns text into ids in compiled code, exactly as `tokenizers` would, and ids into shards."""
