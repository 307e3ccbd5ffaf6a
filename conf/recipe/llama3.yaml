normalizer: none
pre_tokenizer: llama3
model: bpe
chat: llama3
specials:
  bos: <|begin_of_text|>
  eod: <|end_of_text|>
  pad: <|finetune_right_pad_id|>
  add_bos: true
  position: last
