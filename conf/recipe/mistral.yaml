normalizer: none
pre_tokenizer: tekken
model: bpe
chat: mistral
specials: {unk: <unk>, bos: <s>, eod: </s>, pad: <pad>, add_bos: true}
