import pytest

from tokenloom import UserError
from tokenloom.trainers.terms import read_terms


@pytest.mark.parametrize(
    "saved",
    ["año\nNew York\n", "\ufeffaño\r\nNew York", "\n año\t\r\rNew York\xa0\naño\n\n"],
    ids=["clean", "windows", "untidy"],
)
def test_a_file_has_one_term_a_line(tmp_path, saved):
    (tmp_path / "terms").write_bytes(saved.encode())
    assert read_terms(str(tmp_path / "terms"), "words") == ("año", "New York")


def test_a_list_is_taken_as_it_is():
    assert read_terms((" a", "b", "", "b"), "keep") == (" a", "b")
    assert read_terms(None, "keep") == ()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (None, r"Can't read words=.*words=\[a,b\]"),
        (b"\n\n", "holds no term"),
        ("a\naño".encode("cp1252"), "Line 2 of .* is not UTF-8"),
        ("a".encode("utf-16-le"), "Line 1 of .* is not plain text"),
        (b"a\n" + b"b" * 1001, "Line 2 of .* has 1,001 characters"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, saved, message):
    if saved:
        (tmp_path / "terms").write_bytes(saved)
    with pytest.raises(UserError, match=message):
        read_terms(str(tmp_path / "terms"), "words")
