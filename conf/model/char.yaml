name: char
alphabet: chars
