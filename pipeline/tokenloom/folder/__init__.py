"""The output folder of a tokenizer or model: writing it, verifying it, and its card."""
