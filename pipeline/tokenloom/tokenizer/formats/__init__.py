"""Read the vocabulary files of other runtimes. `table.py` tells them apart."""
