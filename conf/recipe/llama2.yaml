normalizer: none
pre_tokenizer: metaspace
model: {name: bpe, alphabet: chars, max_token_length: 16}
chat: mistral
specials: {unk: <unk>, bos: <s>, eod: </s>, pad: <pad>, add_bos: true}
