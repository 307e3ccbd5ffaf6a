"""Makes a text (see `encoding`) of documents, or of the pieces that a split left."""

import numpy as np

from tokenloom.runtime.kernels import kernel
from tokenloom.scan.encoding import PADDING, SEPARATOR, Bytes, Integers
from tokenloom.scan.intrinsics import copy_bytes, pointer


def join_pieces(data: Bytes, offsets: Integers) -> Bytes:
    """The text whose pieces are `data[offsets[k] : offsets[k + 1]]`."""
    text = np.empty(offsets[-1] - offsets[0] + len(offsets) - 1 + PADDING, np.uint8)
    text[-PADDING:] = SEPARATOR
    # Numba would compile once more for each mix of writable and read-only arguments.
    data, offsets = data.view(), offsets.view()
    data.flags.writeable = offsets.flags.writeable = False
    _join(data, offsets, text)
    return text


@kernel
def _join(data: Bytes, offsets: Integers, text: Bytes) -> None:
    at = 0
    for piece in range(len(offsets) - 1):
        size = offsets[piece + 1] - offsets[piece]
        copy_bytes(pointer(text), at, pointer(data), offsets[piece], size)
        text[at + size] = SEPARATOR
        at += size + 1
