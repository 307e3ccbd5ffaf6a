name: suffix_bpe
alphabet: bytes
