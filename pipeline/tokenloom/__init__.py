"""Train a tokenizer that `AutoTokenizer` loads."""
