name: superbpe
alphabet: bytes
