"""`count`, and through it each corpus format and key."""

from behaviour.cases.common import COUNTS, ENGLISH, GROUPS, RUSSIAN, Cases, each

_FORMATS = (
    *("plain.txt", "lines.txt", "long.txt", "plain.txt.gz", "rows.json", "wrapped.json"),
    *("rows.jsonl", "rows.csv", "rows.tsv", "rows.parquet", "rows.arrow", "chat.jsonl"),
    *(f"rows.jsonl.{ending}" for ending in ("gz", "bz2", "xz", "zst", "lz4")),
    *("rows.zip", "several.zip", "tree", "saved", "splits"),
)
_FAULTY = (
    *("empty.txt", "blank.jsonl", "latin1.txt", "broken.jsonl", "broken.json", "ragged.csv"),
    *("numbers.jsonl", "cut.parquet", "cut.arrow", "cut.jsonl.gz", "files.tar", "paper.pdf"),
)
_ROWS = "corpus.path=in/formats/rows.jsonl"
_FILTER = """corpus.group_by=lang 'corpus.where=["score >= 2","lang in [en, ru]"]'"""
_KEYS = {
    "glob": "'corpus.path=in/corpus/[er]*.jsonl'",
    "list": "'corpus.path=[in/formats/rows.csv,in/formats/plain.txt]' corpus.group=both",
    "url": "corpus.path=zip://*.jsonl::in/formats/several.zip",
    "format": "corpus.path=in/formats/rows.data corpus.format=jsonl",
    "column-nested": "corpus.path=in/formats/nested.jsonl corpus.column=a.b",
    "column-list": "corpus.path=in/formats/two.jsonl 'corpus.column=[question,answer]'",
    "split": "corpus.path=in/formats/splits corpus.split=test",
    "data-files": "corpus.path=in/formats corpus.data_files=rows.csv",
    "data-dir": "corpus.path=in/formats corpus.data_dir=tree",
    "where-jsonl": f"{_ROWS} {_FILTER}",
    "where-csv": f"corpus.path=in/formats/rows.csv {_FILTER}",
    "where-parquet": f"corpus.path=in/formats/rows.parquet {_FILTER}",
    "drop": f"""{_ROWS} 'corpus.drop=["[0-9]+","the"]'""",
    "max-bytes": f"{GROUPS} corpus.max_bytes=20kB",
    "max-document-bytes": f"{_ROWS} corpus.max_document_bytes=51",
    "encoding": "corpus.path=in/formats/utf16.txt corpus.encoding=utf-16",
    "holdout": f"{_ROWS} corpus.holdout=0",
    "sources": "corpus.sources.a.path=in/formats/rows.csv "
    "corpus.sources.b.path=in/formats/two.jsonl corpus.sources.b.column=question "
    "corpus.max_bytes=10kB",
    "hub": "corpus.path=acme/news",
    "hub-split": "corpus.path=acme/news corpus.split=test corpus.revision=main corpus.name=default",
}


def cases() -> Cases:
    yield from _corpora()
    yield from _counts()


def _corpora() -> Cases:
    count = "count out=out"
    for name in _FORMATS:
        yield f"corpus-format-{name}", f"{count} corpus.path=in/formats/{name}"
    for name, keys in _KEYS.items():
        yield f"corpus-{name}", f"{count} {keys}"
    for name in _FAULTY:
        read = f"{count} corpus.path=in/faulty/{name}"
        yield f"corpus-faulty-{name}", read, f"{read} corpus.on_error=skip"
    yield (
        "corpus-refuse-paths",
        *each(
            count,
            *("corpus.path=in/corpus/enn.jsonl", "'corpus.path=in/corpus/*.csv'"),
            *("corpus.path=in/formats/two.jsonl", "corpus.path=in/formats/splits corpus.split=dev"),
            *("corpus.path=acme/none", "corpus.path=acme/news corpus.revision=v9"),
            *("corpus.path=acme/news corpus.name=other", "corpus.path=acme/news corpus.split=dev"),
            "corpus.sources.a.column=text",
        ),
    )
    yield (
        "corpus-refuse-keys",
        *each(
            f"{count} {_ROWS}",
            *("corpus.column=txet", "corpus.column=score", "corpus.group_by=language"),
            *(
                "corpus.group=a corpus.group_by=lang",
                "corpus.encoding=klingon",
                "corpus.format=xml",
            ),
            *("""'corpus.where=["score"]'""", """'corpus.where=["score > 99"]'"""),
            *("""'corpus.where=["rank > 1"]'""", """'corpus.drop=["(?<=a)b"]'"""),
            *("corpus.max_bytes=1", "corpus.revision=main", "corpus.sources.a.path=in/corpus"),
        ),
    )


def _counts() -> Cases:
    yield "count-groups", f"count {GROUPS} corpus.holdout=0.1 out=out"
    yield "count-native", f"count {GROUPS} engine=native out=out"
    yield "count-recipe", f"count {RUSSIAN} recipe=bert out=out"
    yield "count-base", f"count {RUSSIAN} base=in/smollm out=out"
    yield "count-english", f"count {ENGLISH} corpus.group=more out=out"
    yield "count-sum", f"count 'counts=[{COUNTS},../count-english/out]' out=out"
    train = "train vocab_size=1200 out=out"
    for name in ("bpe", "unigram", "superbpe", "sage"):
        yield f"count-train-{name}", f"{train} counts={COUNTS} model={name} mix.alpha=0.5"
    yield "count-train-two", f"{train} 'counts=[{COUNTS},../count-english/out]' corpus.holdout=0"
    yield "count-train-recipe", f"{train} counts=../count-recipe/out model=wordpiece"
    yield "count-train-specials", f"{train} counts={COUNTS} chat=llama3"
    yield (
        "count-refuse",
        f"count counts={COUNTS}",
        *each(
            train,
            *("counts=missing", "counts=in/corpus", f"'counts=[{COUNTS},{COUNTS}]'"),
            *(f"counts={COUNTS} pre_tokenizer=gpt2", f"'counts=[{COUNTS},../count-recipe/out]'"),
        ),
    )
    yield (
        "count-damaged",
        f"count {ENGLISH} out=counts",
        (">>> Path('counts/table/000.parquet').write_text('damaged')"),
        f"{train} counts=counts",
    )
