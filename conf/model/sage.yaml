name: sage
alphabet: bytes
