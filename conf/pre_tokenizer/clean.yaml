# Keeps operators apart from words, and line ends from punctuation. Only a space, an apostrophe or
# a comma of unspaced text leads a word. A run ends after 16 symbols, or 32 spaces.
# YAML spells out the joiners and the emoji selector, since runtimes share no escape for them.
name: clean
pattern: "\
  [ '’，、]?[\\p{L}\\p{M}\u200C\u200D]+\
  |\\p{N}\
  | ?(?:[^\\s\\p{L}\\p{M}\\p{N}]|\uFE0F){1,16}\
  |[\\r\\n]{1,16}\
  | {1,32}(?![^\\s\\p{N}])\
  |[^\\S\\r\\n ]{1,16}"
