"""`corpus.dedup`, `corpus.max_repeats` and the documents of each word, against plain Python."""

import random
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_64_intdigest

import tokenloom
from support.runs import backend, file_bytes, manifest, summary, table
from support.texts import invented, write_jsonl
from tokenloom import UserError
from tokenloom.counts import deduplicate
from tokenloom.counts.folder import open_counts
from tokenloom.counts.words import words_of_lines

LINES = [text[:60].strip() for text in invented("ru", 120)]
_rng = random.Random(0)
TEXTS = ["\n".join(_rng.choices(LINES, k=_rng.randint(1, 4))) for _ in range(150)]
TEXTS += TEXTS[:20]


def words_of(texts, most=None):
    total = Counter()
    for text in texts:
        total.update({("all", w): min(n, most or n) for w, n in Counter(text.split()).items()})
    return total


def documents_in(counts):
    rows = pq.read_table(Path(counts, "table")).to_pylist()
    return {row["pretoken"].decode(): row["documents"] for row in rows}


@pytest.fixture
def files(tmp_path):
    return [str(write_jsonl(tmp_path / f"{n}.jsonl", TEXTS[n::3])) for n in range(3)]


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_repeats_are_capped_and_each_word_names_its_highest_documents(count, files, engine):
    keys = {"pre_tokenizer": "whitespace", "model": {"min_documents": 2}, "engine": engine}
    corpus = {"path": files, "max_repeats": 1}
    counts = count(corpus=corpus, **keys)
    assert table(counts) == words_of(TEXTS, 1) != words_of(TEXTS)
    hashes = defaultdict(set)
    for text in TEXTS:
        for word in text.split():
            hashes[word].add(xxh3_64_intdigest(text.encode()))
    assert documents_in(counts) == {w: sorted(h, reverse=True)[:8] for w, h in hashes.items()}

    added = count(counts=[count(corpus=corpus | {"path": part}, **keys).path for part in files])
    assert (table(added), documents_in(added)) == (table(counts), documents_in(counts))


@pytest.mark.parametrize("unit", ["documents", "lines"])
def test_dedup_keeps_one_copy_whatever_the_order_threads_and_memory(
    count, files, monkeypatch, unit
):
    units = TEXTS if unit == "documents" else "\n".join(TEXTS).split("\n")
    keys = {"pre_tokenizer": "whitespace"}
    one = count(corpus={"path": files, "dedup": unit}, threads=1, **keys)
    assert table(one) == words_of(set(units))
    assert manifest(one)["read"]["duplicates"] == len(units) - len(set(units))

    monkeypatch.setattr(deduplicate, "_MOST_BYTES_AT_ONCE", 500)
    other = count(corpus={"path": files[::-1], "dedup": unit}, threads=2, **keys)
    assert table(other) == table(one)
    assert file_bytes(other, "samples/00000.parquet") == file_bytes(one, "samples/00000.parquet")


def test_dedup_takes_line_ends_alike_and_leaves_blank_lines(count):
    texts = ["one\r\n\r\nfoot", "two\n\nfoot\n", "foot"]
    counted = table(count(texts, corpus={"dedup": "lines"}))
    assert [counted["all", word] for word in ("one", "two", "foot")] == [1, 1, 1]
    assert counted["all", "\r\n\r\n"] == counted["all", "\n\n"] == 1


def test_a_long_document_is_one_document(count):
    long = "".join(f"spam w{n % 1000}\n" for n in range(250_000))
    keys = {"pre_tokenizer": "whitespace", "model": {"min_documents": 2}}
    counts = count([long, "ham", long], corpus={"dedup": "documents"}, **keys)
    assert table(counts)["all", "spam"] == 250_000
    assert len(documents_in(counts)["spam"]) == 1


def test_encode_and_evaluate_leave_the_duplicates_out_too(train, files, tmp_path):
    tokenizer, corpus = train(TEXTS, vocab_size=300).path, {"path": files, "dedup": "documents"}
    tokens = sum(len(backend(tokenizer).encode(text).ids) for text in set(TEXTS))
    report = tokenloom.evaluate(tokenizers=[tokenizer], corpus=corpus, out=tmp_path / "report")
    assert report.metrics["totals"][0]["tokens"] == tokens
    shards = tokenloom.encode(tokenizer=tokenizer, corpus=corpus, out=tmp_path / "shards")
    rows = [len(pq.read_table(file)) for file in shards.path.rglob("*.parquet")]
    assert sum(rows) == len(set(TEXTS))


def test_what_needs_documents_is_refused_where_there_are_none(train, count, tmp_path):
    old = Path(__file__).parents[1] / "stored/version-1/counts"
    with pytest.raises(
        UserError, match=r"Count again, with: tokenloom count model\.min_documents=3"
    ):
        train(counts=old, model={"min_documents": 3})
    with pytest.raises(UserError, match="holds up to 8 of them"):
        train(counts=count(TEXTS, model={"min_documents": 2}).path, model={"min_documents": 9})
    with pytest.raises(UserError, match="leaves nothing to learn"):
        train(["a b c", "a b c", "a b d"], model={"min_documents": 3})
    with pytest.raises(UserError, match="generator"):
        count(iter(TEXTS), corpus={"dedup": "lines"})
    capped = count(TEXTS, corpus={"max_repeats": 2}).path
    with pytest.raises(UserError, match=r"different values of corpus\.max_repeats"):
        count(counts=[capped, count(TEXTS).path])


def test_a_group_of_few_documents_is_not_lost_in_silence(train):
    def rows(long_documents):
        few = ["".join(invented("zh", 5, seed=seed)) for seed in range(long_documents)]
        return [{"text": text, "g": "zh" if text in few else "ru"} for text in TEXTS + few]

    keys = {"corpus": {"group_by": "g"}, "model": {"min_documents": 3}, "vocab_size": 300}
    with pytest.raises(UserError, match=r"nothing to learn of zh \(2 documents\)"):
        train(rows(2), **keys)
    assert "keeps out much of zh (4 documents)" in summary(train(rows(4), **keys))


def test_other_text_is_counted_with_the_cap_of_the_counts(count, files):
    """As `prune` does with the text that it measures on."""
    counts = count(corpus={"path": files, "max_repeats": 2}, pre_tokenizer="whitespace").path
    words = words_of_lines(["a a a b", "a"], open_counts(counts).counting(native=False))
    assert dict(zip(words.texts.to_pylist(), words.counts, strict=True)) == {b"a": 3, b"b": 1}
