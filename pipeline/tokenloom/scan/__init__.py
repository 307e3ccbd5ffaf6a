"""Normalizes and splits text in compiled code, exactly as `tokenizers` would.

`scanner.Scanner` is the way in. Its kernels know nothing of Unicode or of any pattern: `automata`
and `normalizer` build their tables from what `tokenizers` answers.
"""
