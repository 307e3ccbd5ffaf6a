"""From a corpus to a folder of training shards."""
