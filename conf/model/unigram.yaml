name: unigram
alphabet: chars
