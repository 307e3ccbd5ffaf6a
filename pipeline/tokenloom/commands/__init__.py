"""The commands. `table.py` lists them; each is one function in the file of its name."""
