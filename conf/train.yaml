# The default choice in each group. Every other default stands with its key in the typed schema.
defaults:
  - normalizer: none
  - pre_tokenizer: qwen35
  - model: bpe
  - chat: chatml
  - _self_
