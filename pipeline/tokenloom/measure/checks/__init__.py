"""The faults of a tokenizer or model folder. `examine.py` runs the checks, one file a subject."""
