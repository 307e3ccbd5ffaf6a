"""A pretrained model's folder: its configs and its tensors, read without torch."""
