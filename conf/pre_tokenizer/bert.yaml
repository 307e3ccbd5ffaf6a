# BERT's split: at punctuation, and at white space, which it drops.
name: bert
