"""The commands as Python functions, and their results. Importing them imports nothing heavy.

Their keys are those of the command line, and `tokenloom COMMAND --help` gives the meanings.
"""
