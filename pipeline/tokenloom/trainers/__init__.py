"""The methods that learn a vocabulary from words and their counts."""
