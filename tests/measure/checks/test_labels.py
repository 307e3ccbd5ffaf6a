import random
import string

import pytest

from tokenloom.measure.checks.finding import secret_ids
from tokenloom.tokenizer.spec import Token


def flagged(*texts):
    tokens = {index: Token(text, text.encode(), "piece") for index, text in enumerate(texts)}
    return [texts[index] for index in secret_ids(tokens)]


@pytest.mark.parametrize(
    "text",
    [
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "notarealtoken0123456789",
        " d41d8cd98f00b204e9800998ecf8427e",
        "4532015112830366",
        "someone@example.com",
    ],
)
def test_known_forms_are_found_without_their_pieces(text):
    assert flagged(text[:-1], text, "the") == [text]


def test_nearly_all_random_keys_are_found():
    rng = random.Random(0)
    keys = ["".join(rng.choices(string.ascii_lowercase, k=24)) for _ in range(100)]
    assert len(flagged(*keys)) >= 97


def test_words_names_and_rulers_are_not():
    assert not flagged(
        *(" internationalization", "NotImplementedError", " Geschwindigkeitsbegrenzung"),
        *("0" * 32, "0123456789abcdef", string.ascii_uppercase, "=" * 64, "hf_hub_download_url_x"),
    )
