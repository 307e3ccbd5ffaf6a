"""The sizes that bound memory and time while reading."""

MB = 1_000_000

MAX_DOCUMENT_BYTES = MB
"""A longer document is split into pieces, each a document of its own from then on."""

MAX_RECORD_BYTES = 128 * MB
"""A line of JSON, an element of a JSON array or a row of CSV has to fit in memory whole."""

MAX_GROUPS = 10_000

BATCH_BYTES = 4 * MB
BLOCK_BYTES = 256 * 1024
SAMPLE_ROWS = 100
"""The rows that planning looks at to learn a source's columns."""


PART_BYTES = 64 * MB
"""A local file that can be divided is read in parts of this size, up to twice that."""
