"""Write a tokenizer for another runtime, or refuse if its ids would differ there.

`formats.py` is the table of formats, and `format.py` says what each declares. `--help` reads those
declarations, so a format's file imports heavy libraries only inside its functions.
"""
