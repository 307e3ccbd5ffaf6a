# The split that pre_tokenizer.pattern gives.
name: custom
