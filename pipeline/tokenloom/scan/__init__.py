"""Counts pre-tokens in compiled code, exactly as `tokenizers` would cut them.

A batch goes through `pieces`, `specials`, `normalize`, `scan` and `table`, in that order. Those
kernels know nothing of Unicode or of any pattern: `automata` and `normal_forms` build their tables
from what `tokenizers` answers.
"""

from tokenloom.scan.counter import NativeCounter, prepare

__all__ = ["NativeCounter", "prepare"]
