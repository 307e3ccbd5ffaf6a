"""What tokenizers do to a corpus, as the plain values of `metrics.json`."""
