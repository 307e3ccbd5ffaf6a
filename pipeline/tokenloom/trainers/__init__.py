"""The methods that learn a vocabulary from words and their counts.

`methods.py` is their table, and `method.py` says what each declares. `--help` reads those
declarations, so a method's file imports NumPy, Arrow and Numba only inside its functions.
"""
