normalizer: none
pre_tokenizer: deepseek
model: bpe
chat: chatml
specials:
  bos: <｜begin▁of▁sentence｜>
  eod: <｜end▁of▁sentence｜>
  pad: <｜▁pad▁｜>
  fim: [<｜fim▁begin｜>, <｜fim▁end｜>, <｜fim▁hole｜>]
  add_bos: true
