"""From a folder, a `tokenizer.json` or a Hub id to its files, its tokenizer and its tensors."""

from tokenloom.loading.tokenizer import Pretrained, load_each, load_pretrained

__all__ = ["Pretrained", "load_each", "load_pretrained"]
