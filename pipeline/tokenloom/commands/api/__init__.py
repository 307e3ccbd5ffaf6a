"""The commands as Python functions. Importing them imports nothing heavy."""
