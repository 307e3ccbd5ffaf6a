# At white space, which it drops, as in subword-nmt.
name: whitespace
