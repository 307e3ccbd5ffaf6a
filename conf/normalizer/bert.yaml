# Uncased, but marks stay: stripping accents ruins Hindi, Thai and Russian words.
name: bert
steps:
  - {type: BertNormalizer, clean_text: true, handle_chinese_chars: true, strip_accents: false, lowercase: true}
