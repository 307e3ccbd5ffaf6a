version: 1
tokenizers:
- model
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
parallel: null
hidden_size: null
context_window: 8192
price_per_million: null
threads: null
