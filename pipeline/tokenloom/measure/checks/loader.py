"""`AutoTokenizer` against `tokenizer.json`: training often reads one, and serving the other."""

from collections.abc import Iterator
from contextlib import suppress

from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.checks.labels import listing, quote, so_many
from tokenloom.measure.checks.opening import Opened
from tokenloom.tokenizer.probes import PLAIN, PROBES

_SAMPLED_TOKENS = 2000


def other_ids(opened: Opened) -> Iterator[Finding]:
    auto, labels = opened.auto, opened.labels
    for text in (*PROBES, *_from_vocabulary(opened)):
        with suppress(Exception):  # a text that can't be encoded is another finding
            if (loaded := auto(text)["input_ids"]) == (own := opened.own.encode(text).ids):
                continue
            shown = [labels.cut(ids) for ids in (loaded, own)]
            if shown[0] == shown[1]:
                shown = [str(ids[:12]) for ids in (loaded, own)]
            plain = text in PLAIN or text.isascii() or text.isalpha()
            yield Finding(
                "loader-mismatch",
                "error" if plain else "warning",
                f"AutoTokenizer ({type(auto).__name__}) gives other ids than tokenizer.json, "
                f"for {'ordinary text' if plain else 'unusual characters'}.",
                f"{quote(text)} is {shown[0]} to AutoTokenizer, and {shown[1]} to the file",
                'Set "tokenizer_class": "PreTrainedTokenizerFast" in tokenizer_config.json. Where '
                "the model's type overrides that, load with that class.",
                "ordinary text" if plain else "unusual characters",
            )
            return


def _from_vocabulary(opened: Opened) -> list[str]:
    """Texts in the tokenizer's own languages: the added tokens, and tokens from all over."""
    labels = opened.labels
    added = [f"a {token['content']} b" for token in opened.spec["added_tokens"][:20]]
    ids = [index for index, token in labels.tokens.items() if token.kind == "piece"]
    texts = (labels.text(index) for index in ids[:: len(ids) // _SAMPLED_TOKENS + 1])
    return added + [text.strip() for text in texts if text.strip().isalpha()]


def added_on_loading(opened: Opened) -> Iterator[Finding]:
    added = opened.auto.get_added_vocab()
    if not (new := {t: i for t, i in added.items() if opened.own.token_to_id(t) is None}):
        return
    config = opened.side_files.get("tokenizer_config.json", {})
    decoder = config.get("added_tokens_decoder") or {}
    meant = all(decoder.get(str(i), {}).get("content") == text for text, i in new.items())
    yield Finding(
        "loader-mismatch",
        "warning" if meant else "error",
        f"AutoTokenizer adds {so_many(len(new), 'token')} that tokenizer.json lacks.",
        listing([f"{quote(text)} ({index})" for text, index in new.items()]),
        "Correct the name in tokenizer_config.json, or add the token to tokenizer.json.",
        "declared tokens" if meant else "added tokens",
    )
