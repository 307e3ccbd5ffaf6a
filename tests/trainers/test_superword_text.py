from collections import Counter
from itertools import pairwise

import pytest
from tokenizers import models

from support.runs import backend, file_bytes, manifest, merges, summary
from support.texts import ENGLISH, invented, write_jsonl
from tokenloom import UserError
from tokenloom.counts import samples
from tokenloom.counts.folder import open_counts
from tokenloom.trainers import memory_plan, superword_text

TEXTS = {"en": list(dict.fromkeys(text[:800] for text in ENGLISH)), "ru": invented("ru", 30)}
KEYS = {"model": "superbpe", "pre_tokenizer": "clean", "vocab_size": 800}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for group, texts in TEXTS.items():
        write_jsonl(folder / f"{group}.jsonl", texts)
    return {"path": str(folder), "group_by": "file"}


@pytest.fixture(scope="module")
def whole(train, corpus):
    return train(corpus=corpus, running_text="1MB", **KEYS)


def test_the_last_superword_is_the_commonest_pair_of_all_the_text(whole):
    texts = [text for each in TEXTS.values() for text in each]
    assert manifest(whole)["training"]["running_text_bytes"] == len("".join(texts).encode())
    ours, (*earlier, last) = backend(whole), map(tuple, merges(whole))
    ours.model = models.BPE(ours.get_vocab(), earlier)
    pairs = Counter(
        (left, right)
        for row in ours.encode_batch(texts)
        for (left, word), (right, same) in pairwise(zip(row.tokens, row.word_ids, strict=True))
        if word == same and (left + right).lstrip("Ġ").count("Ġ") < 4
    )
    assert pairs[last] == max(pairs.values())


def test_counts_pass_the_key_on_and_pieces_change_nothing(train, count, corpus, whole, monkeypatch):
    monkeypatch.setattr(samples, "RUNNING_TEXT_BYTES", 1000)
    monkeypatch.setattr(samples, "_PIECE_BYTES", 9000)
    monkeypatch.setattr(superword_text, "_LARGEST_PIECE", 3000)
    counts = count(corpus=corpus, running_text="1MB", pre_tokenizer="clean").path
    assert len(list(open_counts(counts).sample_pieces("en"))) > 4
    assert file_bytes(train(counts=counts, **KEYS)) == file_bytes(whole)


@pytest.mark.parametrize("cap", [1, 20_000, 10**6])
def test_a_sample_summed_in_pieces_is_the_same(count, corpus, monkeypatch, cap):
    monkeypatch.setattr("tokenloom.commands.count.HELD_OUT_BYTES", 1)
    keys = {"corpus": corpus | {"holdout": 0.1}, "running_text": cap}
    at_once = count(**keys).path
    twice = open_counts(count(counts=[at_once, count(**keys).path]).path).sample("en")
    monkeypatch.setattr(samples, "RUNNING_TEXT_BYTES", 0)
    monkeypatch.setattr(samples, "_PIECE_BYTES", 4000)
    in_pieces = count(**keys).path
    assert open_counts(in_pieces).sample("en") == open_counts(at_once).sample("en")
    assert open_counts(count(counts=[at_once, in_pieces]).path).sample("en") == twice


def test_only_a_memory_that_the_user_set_cuts_the_text_short(train, corpus, monkeypatch):
    held = []
    joined = superword_text._joined

    def watched(pieces):
        held.append(sum(15 * len(each.ids) + 56 * len(each.counts) for each in pieces))
        return joined(pieces)

    monkeypatch.setattr(superword_text, "_joined", watched)
    monkeypatch.setattr(memory_plan, "room_beside", lambda *_: 300_000)
    bounded = manifest(train(corpus=corpus, running_text="1MB", memory="2GB", **KEYS))
    assert 100_000 < held[0] <= 300_000
    assert any("with only part of en" in note for note in bounded["notes"])
    with pytest.raises(UserError, match="Set memory"):
        train(corpus=corpus, running_text="1MB", **KEYS)


def test_a_method_that_does_not_read_it_says_so(train, corpus, whole):
    plain = train(corpus=corpus, running_text="1MB", vocab_size=300)
    assert "running_text does nothing with model=bpe" in summary(plain)
    assert "does nothing" not in summary(whole)
