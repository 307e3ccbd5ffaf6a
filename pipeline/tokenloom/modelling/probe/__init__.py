"""Train the same small language model with each tokenizer, for the same compute."""
