"""Run a model: tune its new embedding rows, or test whether it has learned a token."""
