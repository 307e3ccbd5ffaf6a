name: bpe
alphabet: bytes
