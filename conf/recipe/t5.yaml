normalizer: nfkc
pre_tokenizer: metaspace
model: unigram
chat: none
specials: {bos: null, pad: <pad>, eod: </s>, unk: <unk>, sentinels: 100, add_eos: true}
