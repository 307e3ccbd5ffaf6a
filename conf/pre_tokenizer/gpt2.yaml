# GPT-2's split. It keeps numbers whole and cuts words at combining marks.
name: gpt2
pattern: |-
  's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
