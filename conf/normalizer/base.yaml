# As in the base tokenizer.
name: base
