version: 1
base: mistral
corpus:
  path: null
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
weights: false
pad_to_multiple_of: null
threads: null
new_tokens: 0
scripts: []
words: null
repair_split: false
specials:
  bos: base
  eod: base
  eos: base
  pad: base
  unk: base
  mask: <mask>
  cls: base
  sep: base
  extra: []
  reserved: 0
  rename: {}
  add_bos: base
  add_eos: base
  fim: false
  image: base
  audio: base
  video: base
chat:
  name: base
  template: null
  end_of_turn: null
tune:
  minutes: null
  steps: null
  batch_tokens: null
