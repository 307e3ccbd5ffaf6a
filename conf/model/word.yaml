name: word
alphabet: chars
byte_fallback: false
