# Words, single digits and line ends, with spaces spelt ▁ as in SentencePiece.
name: metaspace
pattern: |-
  [ ▁]?[\p{L}\p{M}]+|\p{N}|[ ▁]?[^\s▁\p{L}\p{M}\p{N}]+|[ ▁]+(?![^\s▁])|[\r\n]+|\t+|[\s▁]
