"""BPE's merge loop in Numba: the merges of `tokenizers`, with 64-bit counts, in bounded memory.

    memory.py   the size of every array, fixed before the work starts
    text.py     all words in one array of cells, and how much each counts
    pairs.py    the pairs worth tracking, each with its count and a list of its places
    index.py    filling that table from the text; index_bytes.py is a quicker way for bytes
    apply.py    applying one merge to the text and the table, with the sums of tally.py
    choose.py   choosing the next merge
    learn.py    the loop; guided.py lets a caller refuse merges, and by_group.py is parity's

The methods that prune share lattice.py, with expectation.py for Unigram, shortest.py for
PathPiece, and greedy.py and skipgram.py for SaGe.

Only memory.py imports no Numba, so that planning a run stays cheap.
"""
