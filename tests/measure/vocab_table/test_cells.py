import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas._libs.parsers import STR_NA_VALUES

from support.evaluations import on_bytes
from support.texts import any_text
from support.vocab_tables import unescaped, vocab_rows
from tokenloom.measure.vocab_table.cells import cell
from tokenloom.measure.vocab_table.file import write_table
from tokenloom.measure.vocab_table.rows import Uses, token_rows
from tokenloom.tokenizer.spec import TokenizerSpec

pytestmark = pytest.mark.fast

AWKWARD = [
    *("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "a,=1", "a;-1", "＝1", "'=1", '"=1"'),
    *("a\tb", "a\r\nb", "\x85", "\u2028", "\u202eab", "\u2066", "\ufeff", "\x00", "\x1b[2J"),
    *("␣", "\\n", "\\", "\\x41", "\\=", "\U000e0041", "\u3164", *sorted(STR_NA_VALUES - {""})),
]
FORMULA = re.compile(r"""(^|[,;])[\s"']*[-=+@－＝＋＠]""")


@given(st.binary() | (any_text | st.lists(st.sampled_from(AWKWARD)).map("".join)).map(str.encode))
def test_a_cell_is_one_harmless_line_that_gives_its_bytes_back(data):
    text = cell(data)
    assert unescaped(text) == data
    assert not FORMULA.search(text) and not re.search('[\\s"]', text)


def test_ordinary_text_stays_readable():
    shown = [cell(text.encode()) for text in (" the", "नमस्ते", "==", "a-b", "\n\t", "\u202e")]
    assert shown == ["␣the", "नमस्ते", "\\==", "a-b", "\\n\\t", "\\u202e"]
    assert cell("中".encode()[:2]) == "\\xe4\\xb8"


def test_csv_and_pandas_read_every_token_and_group_back(tmp_path):
    spec = TokenizerSpec.from_backend(on_bytes(*AWKWARD))
    size = len(spec.tokens)
    groups = (AWKWARD * size)[:size]
    write_table(tmp_path, token_rows(spec, Uses([2] * size, "exact", groups, [1] * size)), 0)
    assert len((tmp_path / "vocab.tsv").read_text("utf-8").splitlines()) == size + 1
    rows, frame = vocab_rows(tmp_path), pd.read_csv(tmp_path / "vocab.tsv", sep="\t")
    assert [unescaped(row["text"]) for row in rows] == [each.data for each in spec.tokens.values()]
    assert [unescaped(row["group"]).decode() for row in rows] == groups
    for column in ("text", "group"):
        assert list(frame[column]) == [row[column] for row in rows]
    assert not [text for row in rows for text in row.values() if FORMULA.search(text)]
