name: byte
alphabet: bytes
