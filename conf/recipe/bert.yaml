normalizer: bert
pre_tokenizer: bert
model: wordpiece
chat: none
specials:
  bos: null
  eod: null
  pad: "[PAD]"
  unk: "[UNK]"
  cls: "[CLS]"
  sep: "[SEP]"
  mask: "[MASK]"
