name: likelihood_wordpiece
alphabet: chars
byte_fallback: false
