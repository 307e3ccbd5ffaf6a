import pytest

from support.evaluations import write_parallel
from tokenloom import UserError
from tokenloom.corpus.parallel import read_parallel

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    "saved",
    ["eins\nzwei\n", "\ufeffeins\r\nzwei\r\n", "eins\rzwei", "\neins\n \nzwei\n\n"],
)
def test_files_as_people_save_them(tmp_path, saved):
    parallel = read_parallel(str(write_parallel(tmp_path / "p", en="one\nt\u2028wo", de=saved)))
    assert parallel.lines == {"de": ["eins", "zwei"], "en": ["one", "t\u2028wo"]}
    assert parallel.aligned


def test_strays_are_left_out_and_named(tmp_path):
    texts = {"en": "a\nb", "zh-Hant": "c", "klingon": "d\ne", "README": "f\ng", "todo": "h\ni\nj"}
    folder = write_parallel(tmp_path / "p", **texts)
    (folder / "._en.txt").write_bytes(b"\0\xff")
    (folder / "list.csv").write_text("a,b")
    parallel = read_parallel(str(folder))
    assert list(parallel.lines) == ["en", "klingon", "zh-Hant"]
    assert parallel.ignored == ("README.txt", "list.csv", "todo.txt")
    assert not parallel.aligned


@pytest.mark.parametrize(
    ("name", "found"), [("eng_Latn", True), ("en-GB", True), ("English", True), ("enm", False)]
)
def test_english_by_other_names(tmp_path, name, found):
    folder = write_parallel(tmp_path / "p", **{name: "a", "de": "b"})
    assert read_parallel(str(folder)).english == (name if found else None)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nsch\xf6n", r"de\.txt:2 is not UTF-8"),
        ("a".encode("utf-16"), r"de\.txt:1 is not UTF-8"),
        ("a".encode("utf-16-le"), r"de\.txt holds NUL"),
        (b"\n", r"de\.txt holds no text"),
        (None, r"holds only en\.txt"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, data, message):
    folder = write_parallel(tmp_path / "p", en="a")
    if data:
        (folder / "de.txt").write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_parallel(str(folder))


def test_the_declaration_of_human_rights(shared_data):
    parallel = read_parallel(str(shared_data / "parallel/udhr"))
    assert (len(parallel.lines), parallel.english, parallel.aligned) == (61, "en", False)
