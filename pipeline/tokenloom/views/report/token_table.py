"""The rows of the report's table of tokens, packed for the script that shows them."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from tokenloom.measure.vocab_table.file import line_of
from tokenloom.measure.vocab_table.rows import Row, suspects_first
from tokenloom.views.vocab_search import legend


@dataclass(frozen=True)
class TokenList:
    tokenizer: int
    """Its place among those of the report."""
    counted_in: str
    legend: str
    packed: str
    """Lines as in `vocab.tsv`, gzipped, in Base64. So no token is ever read as markup."""


def token_list(tokenizer: int, counted_in: str, rows: Sequence[Row]) -> TokenList:
    lines = "\n".join(map(line_of, suspects_first(rows))).encode()
    packed = base64.b64encode(gzip.compress(lines, 4, mtime=0)).decode()
    return TokenList(tokenizer, counted_in, " ".join(legend(rows)), packed)


def table_script() -> tuple[str, str]:
    """The script, and the digest by which the page's policy lets it, and no other, run."""
    script = files("tokenloom.views.report").joinpath("templates/tokens.js").read_text("utf-8")
    return script, f"sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}"
