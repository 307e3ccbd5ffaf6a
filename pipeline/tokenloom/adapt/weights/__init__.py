"""Give a model's weights and configs a changed vocabulary. torch is imported only when called."""
