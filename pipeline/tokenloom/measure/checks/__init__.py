"""The faults of a tokenizer or model folder. `examine.py` lists the checks and runs them."""
