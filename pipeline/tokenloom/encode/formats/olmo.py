"""The list of documents beside one of OLMo's `.npy` files, which in spite of the name are raw."""

import gzip
from itertools import pairwise

from tokenloom.encode.formats.raw import RawShard


def write_olmo_index(shard: RawShard) -> None:
    spans = pairwise([0, *shard.document_ends().tolist()])
    with gzip.GzipFile(shard.file(".csv.gz"), "wb", compresslevel=1, mtime=0) as file:
        file.write("".join(f"{start},{end}\n" for start, end in spans).encode())
