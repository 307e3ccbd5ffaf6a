"""The figures of `vocab.tsv`, against a count with `tokenizers`."""

from collections import Counter, defaultdict

import pytest

from support.runs import backend, file_bytes, manifest, summary
from support.texts import ENGLISH, invented
from support.vocab_tables import vocab_rows
from tokenloom.measure.evaluation.stats import hash_of
from tokenloom.measure.vocab_table import training

JUNK = " Zqxjkvw"
TEXTS = {
    "en": [text[:400] for text in ENGLISH[:90]] + [JUNK * 300, "<0x41> ## a" + "b" * 300],
    "ru": invented("ru", 30) + invented("ru", 5),  # with copies
    "zh": invented("zh", 4),
}
ROWS = [{"text": text, "g": group} for group, texts in TEXTS.items() for text in texts]
KEYS = {"corpus": {"group_by": "g"}, "vocab_size": 1200, "mix": {"alpha": 0.3}}


def expected(folder, rows=ROWS):
    """Each id's count, its group and its documents."""
    uses, documents = defaultdict(Counter), defaultdict(set)
    encodings = backend(folder).encode_batch_fast([r["text"] for r in rows], False, False)
    for row, encoding in zip(rows, encodings, strict=True):
        for token, times in Counter(encoding.ids).items():
            uses[token][row["g"]] += times
            documents[token].add(row["text"])
    return [
        (uses[i].total(), max(sorted(uses[i]), key=uses[i].get, default=""), len(documents[i]))
        for i in range(backend(folder).get_vocab_size())
    ]


def counted(folder, rows=ROWS):
    """The rows that have figures, each with what is expected of it."""
    pairs = list(zip(vocab_rows(folder), expected(folder, rows), strict=True))
    assert {row["kind"] for row, _ in pairs if not row["count"]} <= {"special"}
    return [(row, *figures) for row, figures in pairs if row["count"]]


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_BYTES", {"native": 24_000, "tokenizers": 24_000})


@pytest.mark.parametrize("model", ["bpe", "superbpe"])
def test_a_small_corpus_is_counted_whole(train, model):
    result = train(ROWS, model=model, **KEYS)
    for row, count, group, documents in counted(result):
        assert (int(row["count"]), row["group"], int(row["documents"])) == (count, group, documents)
        assert row["count_basis"] == row["documents_basis"] == "exact"
        if row["kind"] in ("piece", "partial"):
            assert row["suspect"] == {0: "unused", 1: "one document"}.get(documents, "")
    lone = [row["text"] for row in vocab_rows(result) if row["suspect"] == "one document"]
    assert any("Zqxjkvw" in text for text in lone)
    assert f"marks {len(lone)} tokens that only one document has" in summary(result)


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "bpe", "engine": "native"},
        {"model": "unigram", "pre_tokenizer": "metaspace", "engine": "native"},
        {"model": "wordpiece", "engine": "native"},
        {"model": "suffix_bpe"},
        {"model": {"alphabet": "chars"}, "normalizer": "bert", "pre_tokenizer": "bert"},
        {"model": "word"},
    ],
    ids=str,
)
def test_counts_are_exact_though_documents_are_sampled(train, small_sample, monkeypatch, keys):
    monkeypatch.setattr(training, "_LEAST_NATIVE_BYTES", 0)
    monkeypatch.setattr(training, "_BYTES_AT_ONCE", 5000)
    result = train(ROWS, **KEYS | keys)
    for row, count, group, documents in counted(result):
        assert (int(row["count"]), row["group"], row["count_basis"]) == (count, group, "exact")
        assert int(row["documents"]) <= documents
        assert row["documents_basis"] == "sample" or int(row["documents"]) == documents
    assert {row["documents_basis"] for row, *_ in counted(result)} == {"exact", "sample"}
    assert 20_000 < manifest(result)["vocab_table"]["sample_bytes"] <= 24_000


def test_a_sample_marks_only_what_one_of_its_documents_has_most_of(train, small_sample):
    texts = [text[:400] for text in ENGLISH[:90]]
    # The sample takes the lowest hashes, so it has the burst and not the other use.
    texts.append(max((f"{JUNK}{n}" for n in range(99)), key=hash_of))
    texts.append(min((f"{JUNK * 50}{n}" for n in range(99)), key=hash_of))
    result = train(texts, vocab_size=900)
    (row,) = (row for row in vocab_rows(result) if row["text"] == "␣Zqxjkvw")
    assert (row["suspect"], row["documents"]) == ("mostly one document", "1")
    for row, _, _, documents in counted(result, [{"text": t, "g": "all"} for t in texts]):
        assert row["suspect"] != "one document" or documents == 1
    assert "of a sample of 24kB" in summary(result)


def test_superwords_are_counted_in_the_sample_and_say_so(train, small_sample):
    texts = sorted(set(invented("en", 150)), key=hash_of)
    result = train(texts, model="superbpe", vocab_size=600)
    sample = list(texts)
    while (excess := len("".join(sample).encode()) - 24_000) > 0:
        sample += filter(None, [sample.pop().encode()[:-excess].decode(errors="ignore")])
    for row, count, _, documents in counted(result, [{"text": t, "g": "all"} for t in sample]):
        assert (int(row["count"]), int(row["documents"])) == (count, documents)
        assert row["count_basis"] == row["documents_basis"] == "sample"


def test_counts_that_know_documents_give_them_without_held_out_or_unused_text(
    train, count, monkeypatch
):
    monkeypatch.setattr("tokenloom.counts.holdout._LEAST_GROUP_BYTES", 0)
    rows = [{"text": t, "g": g} for g in ("en", "ru", "th") for t in invented(g, 120)]
    counts = count(rows, corpus={"group_by": "g", "holdout": 0.03}, model={"min_documents": 2})
    result = train(counts=counts, vocab_size=2500, mix={"weights": {"en": 1, "ru": 3, "th": 0}})
    used = []
    for group in ("en", "ru"):
        own = [row for row in rows if row["g"] == group]
        own.sort(key=lambda row: hash_of(row["text"]))
        used += own[manifest(result)["groups"][group]["held_out_documents"] :]
    assert len(used) < 240
    for row, uses, group, documents in counted(result, used):
        assert (int(row["count"]), row["group"]) == (uses, group)
        known = (documents, "exact") if documents < 8 else (8, "at least")
        assert (int(row["documents"]), row["documents_basis"]) == known


def test_a_large_table_gives_estimates_that_no_thread_changes(train, small_sample, monkeypatch):
    monkeypatch.setattr(training, "WORD_BYTES", {"native": 0, "tokenizers": 0})
    monkeypatch.setattr(training, "THINNED_BYTES", 10_000)
    one, other = train(ROWS, threads=1, **KEYS), train(ROWS[::-1], threads=3, **KEYS)
    assert file_bytes(one, "vocab.tsv") == file_bytes(other, "vocab.tsv")
    found = counted(one)
    assert {row["count_basis"] for row, *_ in found} == {"estimate"}
    assert "unused" not in {row["suspect"] for row, *_ in found}
    ours, real = [int(row["count"]) for row, *_ in found], [count for _, count, *_ in found]
    assert ours != real and sum(ours) == pytest.approx(sum(real), rel=0.1)


def test_capped_counts_are_not_called_exact(train, small_sample):
    result = train(ROWS, **KEYS | {"corpus": {"group_by": "g", "max_repeats": 5}})
    for row, count, *_ in counted(result):
        assert row["count_basis"] == "at least" and int(row["count"]) <= count
