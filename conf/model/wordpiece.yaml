name: wordpiece
alphabet: chars
byte_fallback: false
