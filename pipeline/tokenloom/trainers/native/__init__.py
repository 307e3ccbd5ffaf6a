"""BPE's merge loop in Numba: the merges of `tokenizers`, with 64-bit counts, in bounded memory.

    memory.py   the size of every array, fixed before the work starts
    text.py     all words in one array of cells, and how much each counts
    pairs.py    the pairs worth tracking, each with its count and a list of its places
    index.py    filling that table from the text
    apply.py    applying one merge to the text and the table; shared.py does it on several threads
    learn.py    choosing each merge, and the loop; by_group.py is the loop of parity_bpe

The methods that prune share lattice.py, and SaGe also uses skipgram.py.

Only memory.py imports no Numba, so that planning a run stays cheap.
"""
