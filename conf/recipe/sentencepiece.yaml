normalizer: none
pre_tokenizer: {name: metaspace, training_only: true}
model: {name: unigram, round_scores: true}
chat: none
specials: {unk: <unk>, bos: <s>, eod: </s>, pad: <pad>}
