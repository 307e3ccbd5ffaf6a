# As bert-base-uncased has it, and llama.cpp's WordPiece: accents and other marks go too.
name: uncased
steps:
  - {type: BertNormalizer, clean_text: true, handle_chinese_chars: true, strip_accents: null, lowercase: true}
