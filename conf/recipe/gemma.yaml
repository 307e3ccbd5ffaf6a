normalizer: none
pre_tokenizer: metaspace
model: {name: bpe, alphabet: chars}
chat: gemma
specials: {pad: <pad>, eod: <eos>, bos: <bos>, unk: <unk>, add_bos: true}
