"""Pruning by script, and the cost of pruning on text that it didn't see."""

import pytest
import torch

from support.models import load_model, save_model
from support.runs import backend, file_bytes, manifest, summary
from support.texts import SMALL, invented
from tokenloom import UserError
from tokenloom.adapt.script_tokens import expected_use, scripts_of, tokens_of_scripts
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.spec import TokenizerSpec

LATIN = [*SMALL[:40], "Ünïcödé façade, naïve Việt — “quoted” 12 € 🦊"]
RUSSIAN = invented("ru", 5, seed=3)


def tokens(folder, texts):
    return [each.tokens for each in backend(folder).encode_batch(texts)]


def cyrillic(folder):
    found = TokenizerSpec.read(folder / "tokenizer.json").tokens.values()
    return {token.data for token in found if token.kind == "piece" and b"\xd0" in token.data}


@pytest.mark.parametrize(
    ("script", "ours", "theirs"), [("Latin", LATIN, RUSSIAN), ("Cyrillic", RUSSIAN, LATIN)]
)
def test_a_script_keeps_its_tokens_without_a_corpus_or_a_size(
    adapt, each_small, script, ours, theirs
):
    result = adapt("prune", base=each_small, scripts=[script], weights=False)
    assert tokens(result, ours) == tokens(each_small, ours)
    assert tokens(result, theirs) != tokens(each_small, theirs)
    old, new = backend(each_small), backend(result)
    assert new.decode(new.encode(theirs[0]).ids) == old.decode(old.encode(theirs[0]).ids)


def test_other_scripts_go_first_even_where_the_corpus_has_scraps_of_them(adapt, each_small):
    corpus = [*SMALL[:2], SMALL[-1][:15]]
    size = backend(adapt("prune", base=each_small, scripts="Latin", weights=False)).get_vocab_size()
    keys = {"base": each_small, "vocab_size": size, "weights": False}
    by_script, by_counts = (
        adapt("prune", corpus, scripts="auto", **keys),
        adapt("prune", corpus, **keys),
    )
    assert tokens(by_script, LATIN) == tokens(each_small, LATIN) != tokens(by_counts, LATIN)
    assert len(cyrillic(by_script.path)) < len(cyrillic(by_counts.path))


def test_a_tight_size_takes_other_scripts_letters_and_says_so(adapt, small):
    keys = {"base": small("wordpiece"), "vocab_size": 420, "weights": False}
    by_counts = adapt("prune", SMALL[:2], **keys)
    by_script = adapt("prune", SMALL[:2], scripts="auto", **keys)
    assert "With scripts=auto" in summary(by_counts) and cyrillic(by_counts.path)
    assert "will now be unknown" in summary(by_script)
    assert cyrillic(by_script.path) == set()


def test_parts_of_characters_and_normalized_letters_count_for_a_script():
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    from tokenloom.tokenizer.byte_level import to_chars

    ours = ["é".encode(), "ệ".encode()[:2], "€ a".encode()[1:], "μm".encode()]
    theirs = ["α".encode(), b"a\xd0", "中".encode()[:2], "éж".encode()[1:]]
    tokenizer = Tokenizer(models.BPE({to_chars(t): i for i, t in enumerate(ours + theirs)}, []))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.ByteLevel()
    assert tokens_of_scripts(TokenizerSpec.from_backend(tokenizer), ["Latin"]) == {0, 1, 2, 3}


def test_auto_takes_a_small_group_s_script_but_no_scraps():
    texts = {"en": ["word " * 1000 + "α"], "ja": ["これは本です"], "unused": ["слово"]}
    assert scripts_of(texts, {"en": 0.999, "ja": 0.001, "unused": 0}) == [
        "Latin",
        "Hiragana",
        "Han",
    ]


@pytest.mark.parametrize("documents", [SMALL[:16], ["\n".join(SMALL[:16])]], ids=["many", "one"])
def test_a_small_corpus_is_used_whole_and_its_cost_is_found_on_unseen_text(
    adapt, small, tmp_path, documents
):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(small("wordpiece"))
    base = save_model(tmp_path / "base", "bert", tokenizer, head="BertModel", initializer_range=0.3)
    used = {index for each in backend(base).encode_batch(documents) for index in each.ids}
    size = len(used | {i for t, i in tokenizer.vocab.items() if len(t.removeprefix("##")) == 1}) + 6
    result = adapt("prune", documents, base=base, vocab_size=size)
    assert tokens(result, documents) == tokens(base, documents)

    stored = manifest(result)
    (group,) = stored["groups"].values()
    assert group["after"]["tokens"] > group["before"]["tokens"]
    assert stored["effect"]["text"] == "held-out" and stored["effect"]["after"] < 1
    assert "tokens of held-out text" in summary(result)
    ids = [torch.tensor([backend(f).encode(SMALL[0][:200]).ids]) for f in (base, result)]
    assert torch.equal(load_model(base)(ids[0])[0], load_model(result.path)(ids[1])[0])


def test_the_stored_config_repeats_the_run(adapt, small):
    first = adapt("prune", base=small("bytes"), scripts=["Latin"], weights=False)
    assert file_bytes(adapt("prune", config=first.path / "config.yaml")) == file_bytes(first)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs vocab_size.*scripts to keep"),
        ({"scripts": "auto"}, "scripts=auto needs text"),
        ({"scripts": ["auto", "Latin"]}, "stands alone"),
        ({"scripts": ["Latn", "Cyrilic"]}, "Did you mean Cyrillic"),
        ({"scripts": ["Latin", "Cyrillic", "Han"]}, "drops nothing"),
        ({"scripts": ["Latin"], "vocab_size": 20}, "at least"),
    ],
)
def test_mistakes_are_named(adapt, small, keys, message):
    with pytest.raises(UserError, match=message):
        adapt("prune", base=small("wordpiece"), weights=False, **keys)


def test_unseen_tokens_that_are_spelled_like_the_corpus_go_last():
    pieces = ["▁walking", "▁talking", "▁making", "▁sprechen", "▁brechen", "▁looking", "▁stechen"]
    spec = TokenizerSpec.of(Model.of("Unigram", [(piece, -9.0) for piece in pieces], unk_id=0))
    english, german = (expected_use(spec, range(7), seen) for seen in ({0, 1, 2}, {3, 4}))
    assert english[5] > english[6] and german[5] < german[6]
