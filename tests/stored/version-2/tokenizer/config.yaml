version: 1
recipe: null
runtimes: []
base: null
base_revision: null
corpus:
  path: <given in Python>
  format: null
  column: null
  count_column: null
  header: true
  quoting: auto
  name: null
  split: null
  revision: null
  data_dir: null
  data_files: null
  group: null
  group_by: lang
  where: []
  drop: []
  max_bytes: null
  sample: first
  max_document_bytes: null
  dedup: null
  encoding: utf-8
  on_error: fail
  sources: {}
  holdout: 0.01
  max_repeats: null
counts:
- counts
running_text: null
mix:
  weights: {}
  alpha: 1.0
  fixed: {}
  parallel: null
  max_cost: null
normalizer:
  name: 'none'
  steps: []
pre_tokenizer:
  name: qwen35
  pattern: (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
  digits: null
  add_prefix_space: false
  trim_offsets: auto
  training_only: false
model:
  min_frequency: 0
  min_documents: 2
  max_token_length: null
  max_token_characters: null
  name: bpe
  alphabet: bytes
  byte_fallback: true
  character_coverage: null
  reclaim_steps: false
  max_word_length: 100
  both_forms: true
  transition: 0.6
  parallel: null
  ratios: {}
  pooled_merges: 0
  window: 0
  window_alpha: 2.0
  round_scores: false
vocab_size: 275
allow_smaller: false
words: null
word_sets: []
ban: null
specials:
  bos: <|startoftext|>
  eod: auto
  eos: null
  pad: <|pad|>
  unk: null
  mask: null
  mask_takes_space: true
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
  position: null
chat:
  name: chatml
  template: null
  end_of_turn: null
  tools: false
  append_only: false
  require_ids: false
model_max_length: null
engine: native
threads: null
memory: null
thinning: 1
cluster: null
