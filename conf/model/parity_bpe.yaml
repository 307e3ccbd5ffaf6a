name: parity_bpe
alphabet: bytes
