normalizer: nfc
pre_tokenizer: qwen2
model: bpe
chat: qwen3
specials: {bos: null, eod: <|endoftext|>, fim: true, position: last}
