# No split. Training takes a line at a time, as SentencePiece does, so tokens may span words.
name: none
pattern: |-
  [^\r\n]+|[\r\n]+
training_only: true
