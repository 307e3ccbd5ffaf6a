"""What a tokenizer is. Only this package knows the fields of `tokenizer.json`; see `spec.py`."""
