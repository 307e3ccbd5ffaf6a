"""The file formats of a corpus: their table, and a reader for each."""
