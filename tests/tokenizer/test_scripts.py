import pytest

from tokenloom import UserError
from tokenloom.tokenizer.scripts import Scripts


@pytest.mark.parametrize(
    ("script", "data", "owned"),
    [
        ("Cyrillic", " я,".encode(), True),
        ("Cyrl", b" \xd0", True),
        ("cyrillic", "».".encode(), False),
        ("Cyrillic", b"\xb0", False),  # also the end of °
        ("Han", "中".encode()[:2], True),
        ("Han", "中".encode()[1:], False),
        ("Han", b"\xe5", True),
        ("Han", b"\xe4", False),  # also the start of the hexagram ䷀
        ("Han", "。".encode(), False),
        ("Tamil", "த".encode()[:2], True),
    ],
)
def test_bytes_belong_to_a_script_if_no_other_text_has_them(script, data, owned):
    assert Scripts([script]).include(data) == owned


@pytest.mark.parametrize("name", ["Klingon", "", r"Han}\p{L", "L"])
def test_other_names_are_refused(name):
    with pytest.raises(UserError, match="not a Unicode script"):
        Scripts(["Han", name])
