version: 1
base: extended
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
weights: true
pad_to_multiple_of: null
threads: null
vocab_size: 305
keep: null
