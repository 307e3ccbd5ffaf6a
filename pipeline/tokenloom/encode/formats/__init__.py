"""The formats of training shards, and their table."""
