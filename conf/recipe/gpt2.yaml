normalizer: none
pre_tokenizer: gpt2
model: bpe
chat: none
specials: {bos: <|endoftext|>, eod: <|endoftext|>, position: last}
