# DeepSeek-V3's three splits: digits, then Han and kana, then the rest.
name: deepseek
pattern:
  - |-
    \p{N}{1,3}
  - |-
    [一-龥぀-ゟ゠-ヿ]+
  - |-
    [!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
