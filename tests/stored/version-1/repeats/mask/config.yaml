version: 1
recipe: gpt2
base: null
corpus:
  path: <given in Python>
  format: null
  column: null
  name: null
  split: null
  revision: null
  data_dir: null
  data_files: null
  group: null
  group_by: null
  where: []
  drop: []
  max_bytes: null
  max_document_bytes: null
  encoding: utf-8
  on_error: fail
  sources: {}
  holdout: 0.01
counts: []
mix:
  weights: {}
  alpha: 1.0
normalizer:
  name: 'none'
  steps: []
pre_tokenizer:
  name: gpt2
  pattern: '''s|''t|''re|''ve|''m|''ll|''d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+'
model:
  name: bpe
  alphabet: bytes
  byte_fallback: true
  min_frequency: 0
  max_token_length: null
  character_coverage: null
  max_word_length: 100
  transition: 0.6
  parallel: null
  ratios: {}
  pooled_merges: 0
  window: 0
  window_alpha: 2.0
vocab_size: auto
allow_smaller: false
words: null
specials:
  bos: <|endoftext|>
  eod: <|endoftext|>
  eos: null
  pad: <|pad|>
  unk: null
  mask: <mask>
  cls: null
  sep: null
  extra: []
  reserved: 0
  sentinels: 0
  add_bos: false
  add_eos: false
  fim: false
  image: false
  audio: false
  video: false
  position: last
chat:
  name: 'none'
  template: null
  end_of_turn: null
model_max_length: null
engine: tokenizers
threads: null
memory: null
thinning: 1
cluster: null
