"""Small corpora in every format, sound and faulty, and the other text files that keys name."""

import bz2
import gzip
import io
import json
import lzma
import random
import string
import zipfile
from collections.abc import Mapping
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import zstandard

from behaviour.inputs.files import json_lines, write_files

LANGUAGES = ("en", "ru", "zh", "hi")
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello, мир 🦊"},
    {"role": "assistant", "content": "Hi there!"},
]
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|eos|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|eos|>{% endif %}{% endfor %}"
)


def build(folder: Path, data: Path) -> None:
    texts = {name: _documents(data, name) for name in (*LANGUAGES, "code")}
    for name, documents in texts.items():
        write_files(folder, {f"corpus/{name}.jsonl": json_lines({"text": t} for t in documents)})
    for name in LANGUAGES:
        lines = (data / f"parallel/dev/{name}.txt").read_text().splitlines()[:30]
        write_files(folder, {f"parallel/{name}.txt": "\n".join(lines) + "\n"})
    rows = [
        {"text": text, "lang": name, "score": index % 5}
        for index in range(30)
        for name in ("en", "ru")
        for text in [texts[name][index]]
    ]
    write_files(folder, {f"shards/{n}.jsonl": json_lines(rows[10 * n :][:10]) for n in range(6)})
    _formats(folder / "formats", rows)
    _faulty(folder / "faulty")
    _others(folder, texts["en"], rows)


def _documents(data: Path, name: str) -> list[str]:
    with zstandard.open(data / f"corpus/train/{name}.jsonl.zst", "rt", encoding="utf-8") as file:
        lines = [next(file) for _ in range(120 if name == "en" else 40)]
    return [json.loads(line)["text"][:400] for line in lines]


def _formats(folder: Path, rows: list[dict[str, object]]) -> None:
    frame, lines = pd.DataFrame(rows), json_lines(rows).encode()
    text = "\n\n".join(frame["text"])
    write_files(
        folder,
        {
            "plain.txt": text,
            "utf16.txt": text.encode("utf-16"),
            "rows.jsonl": lines,
            "rows.data": lines,
            "lines.txt": lines,
            "rows.json": rows,
            "wrapped.json": {"data": rows},
            "rows.csv": frame.to_csv(index=False),
            "rows.tsv": frame.to_csv(index=False, sep="\t"),
            "rows.parquet": frame.to_parquet(),
            "rows.jsonl.gz": gzip.compress(lines, mtime=0),
            "rows.jsonl.bz2": bz2.compress(lines),
            "rows.jsonl.xz": lzma.compress(lines),
            "rows.jsonl.zst": zstandard.compress(lines),
            "rows.jsonl.lz4": pa.compress(lines, "lz4", asbytes=True),
            "plain.txt.gz": gzip.compress(text.encode(), mtime=0),
            "rows.zip": _zipped({"rows.jsonl": lines}),
            "several.zip": _zipped({"a.jsonl": lines, "b.txt": text.encode()}),
            "nested.jsonl": json_lines({"a": {"b": r["text"]}, "title": "A b"} for r in rows),
            "two.jsonl": json_lines({"question": r["text"], "answer": "It is so."} for r in rows),
            "chat.jsonl": json_lines([{"messages": CONVERSATION}] * 5),
            "long.txt": "a" * 5000 + " then <|endoftext|> words\r\n",
            "tree/a.txt": text[:3000],
            "tree/sub/b.md": text[3000:6000],
            "tree/.hidden": "hidden",
            "tree/image.png": b"\x89PNG\0",
        },
    )
    frame.to_feather(folder / "rows.arrow")
    datasets.disable_progress_bars()
    dataset = datasets.Dataset.from_list(rows)
    dataset.save_to_disk(folder / "saved")
    splits = {"train": dataset, "test": dataset.select(range(9))}
    datasets.DatasetDict(splits).save_to_disk(folder / "splits")


def _zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _faulty(folder: Path) -> None:
    write_files(
        folder,
        {
            "empty.txt": "",
            "blank.jsonl": '{"text": ""}\n',
            "latin1.txt": "café au lait\n".encode("latin-1"),
            "broken.jsonl": '{"text": "one two"}\n{"text": \n{"text": 3}\n{"text": "four"}\n',
            "broken.json": '[{"text": "one"}, {"text"',
            "ragged.csv": "text,n\none,1\ntwo,2,3\n",
            "numbers.jsonl": '{"n": 1}\n',
            "cut.parquet": "PAR1 and no more",
            "cut.arrow": "ARROW1 and no more",
            "cut.jsonl.gz": gzip.compress(b'{"text": "one two"}\n' * 50, mtime=0)[:-12],
            "files.tar": "an archive",
            "paper.pdf": "%PDF-1.4",
            "parallel-short/en.txt": "one\ntwo\n",
            "parallel-short/ru.txt": "один\n",
            "parallel-single/en.txt": "one\n",
            "list.yaml": "- 1\n",
            "invalid.yaml": "a: [\n",
            "future.yaml": "version: 99\n",
        },
    )


def _others(folder: Path, english: list[str], rows: list[dict[str, object]]) -> None:
    chance = random.Random(0)
    rare = ("".join(chance.choices(string.ascii_lowercase, k=60)) for _ in range(250_000))
    call = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
    tools = [
        {"role": "user", "content": "Add."},
        {"role": "assistant", "content": "", "tool_calls": [call | {"id": "abcdefghi"}]},
        {"role": "tool", "content": "1", "tool_call_id": "abcdefghi"},
        {"role": "assistant", "content": "One."},
    ]
    write_files(
        folder,
        {
            "rare-words.txt": "\n".join([*english, *rare]),
            "words.txt": "tokenloom\nNew York\nмашина\n",
            "text.txt": "Hello, мир! 你好 🦊\n\tdef f(x): return 12345\n",
            "template.jinja": TEMPLATE,
            "conversation.json": CONVERSATION,
            "tools.json": {"messages": tools, "tools": [call]},
            "config.yaml": "vocab_size: 500\nmodel: unigram\ncorpus:\n  path: in/corpus/en.jsonl\n",
            "hub/datasets/acme/news/train.jsonl": json_lines(rows),
            "hub/datasets/acme/news/test.jsonl": json_lines(rows[:9]),
        },
    )
