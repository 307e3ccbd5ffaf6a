"""Write the tables of docs/compatibility.md, by running every runtime.

`designs` trains each recipe and model at a small size, and runs it everywhere. `corpus` trains
those that export at 32,000 tokens, and runs all of corpus/test through their runtimes. `formats`
reads and writes real vocabulary files, on the same text. It exits with 1 if an id differs on a text
that no exception names. llama.cpp's programs must be on PATH.
"""

import argparse
import json
import logging
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import zstandard
from formats import formats_table
from runners import Cell, Texts, exports, has_export, libraries

import tokenloom
from tokenloom.config.groups import choices

PAGE = Path(__file__).resolve().parents[2] / "docs/compatibility.md"
AWKWARD = [
    *("", " ", " a", "a  b", "\tif x:\r\n        y = 1\r\n\n", "It's 1234567, I'LL go", "a ~/b"),
    *(
        "e\u0301 ＡＢ ㎏",
        "👩\u200d👩\u200d👧 🦊",
        "a\xa0b\u2028c\u3000d",
        "a\x85b",
        "\ufeffa",
        "a\x00b",
    ),
    *("a▁b", "##a", "<0x41>", "a<|endoftext|>b</s> c[SEP]<eos>"),
]
# Designs that reach a runtime by further keys.
UNSPLIT = {"pre_tokenizer": "metaspace", "pre_tokenizer.training_only": True}
VARIANTS = [
    {"recipe": "qwen", "normalizer": "none"},
    {"pre_tokenizer": "o200k"},
    {"recipe": "bert", "normalizer": "uncased"},
    {"recipe": "gemma", "pre_tokenizer.training_only": True},
    {"recipe": "llama2", "pre_tokenizer.training_only": True},
    {"recipe": "t5", "pre_tokenizer.training_only": True, "model.byte_fallback": False},
    {"recipe": "sentencepiece", "model.byte_fallback": False},
]
MODEL_VARIANTS = [
    {"model": "pathpiece", **UNSPLIT, "model.byte_fallback": False, "model.round_scores": True},
    {"pre_tokenizer": "none", "model.alphabet": "chars"},
    {"model.reclaim_steps": True},
]
PRETRAINED = ["google-bert/bert-base-uncased", "google-t5/t5-small", "FacebookAI/xlm-roberta-base"]


def read_groups(folder: Path, documents: int | None = None, length: int | None = None) -> Texts:
    groups = {}
    for path in sorted(folder.glob("*.jsonl.zst")):
        with zstandard.open(path, "rt", encoding="utf-8") as lines:
            texts = [json.loads(line)["text"][:length] for line in list(lines)[:documents]]
        groups[path.name.partition(".")[0]] = texts
    return groups


def label(keys: dict) -> str:
    words = (f"{key}={str(v).lower() if v in (True, False) else v}" for key, v in keys.items())
    return " ".join(words) or "default"


def nested(keys: dict) -> dict:
    """As the Python functions take them."""
    result = {key: value for key, value in keys.items() if "." not in key}
    for group, _, key in (each.partition(".") for each in keys if "." in each):
        chosen = result.get(group, {})
        chosen = {"name": chosen} if isinstance(chosen, str) else chosen
        result[group] = chosen | {key: keys[f"{group}.{key}"]}
    return result


def train_each(designs: list[dict], data: Path, work: Path, **shared: object) -> list[Path]:
    """Folders that `work` already has are kept."""
    folders = []
    for keys in designs:
        folders.append(work / label(keys).replace(" ", ","))
        if keys.get("model") == "parity_bpe":
            keys = {"model": {"name": "parity_bpe", "parallel": str(data / "parallel/dev")}}
        if keys.get("model") in ("byte", "char"):  # they have fewer tokens
            keys = keys | {"vocab_size": "auto"}
        if not folders[-1].exists():
            print("Training", folders[-1].name, file=sys.stderr)
            tokenloom.train(**shared | nested(keys), out=folders[-1])
    return folders


def small_corpus(data: Path, work: Path) -> dict:
    (folder := work / "corpus").mkdir(exist_ok=True)
    for group, texts in read_groups(data / "corpus/train", 20, 1000).items():
        rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        (folder / f"{group}.jsonl").write_text(rows)
    return {"corpus": {"path": str(folder), "group_by": "file"}, "vocab_size": 5000}


def recipes() -> list[dict]:
    return [{}, *({"recipe": name} for name in choices("recipe")), *VARIANTS]


def designs_table(data: Path, work: Path, root: Path) -> tuple[list[str], dict[str, list[Cell]]]:
    designs = recipes() + [{"model": name} for name in choices("model") if name != "bpe"]
    designs += MODEL_VARIANTS
    folders = train_each(designs, data, work, **small_corpus(data, work))
    texts = read_groups(data / "corpus/test", 10, 1000) | {"edge cases": AWKWARD}
    return [*map(label, designs)], libraries(folders, texts, root, work) | exports(folders, texts)


def corpus_table(data: Path, work: Path, root: Path) -> tuple[list[str], dict[str, list[Cell]]]:
    small = train_each(recipes(), data, work, **small_corpus(data, work))
    designs = [keys for keys, folder in zip(recipes(), small, strict=True) if has_export(folder)]
    # Each has a split of its own, so they can't share counts.
    corpus = {"path": str(data / "corpus/train"), "group_by": "file"}
    folders = train_each(designs, data, work / "full", corpus=corpus, vocab_size=32000)
    names = [*map(label, designs), *PRETRAINED]
    return names, exports([*folders, *PRETRAINED], read_groups(data / "corpus/test"))


def files_table(data: Path, work: Path, root: Path) -> tuple[list[str], dict[str, list[Cell]]]:
    return formats_table(data, work, read_groups(data / "corpus/test"))


def markdown(designs: list[str], columns: dict[str, list[Cell]]) -> str:
    reasons: dict[str, int] = {}

    def shown(cell: Cell) -> str:
        if not cell.reason:
            return cell.verdict
        return f"{cell.verdict} ({reasons.setdefault(cell.reason, len(reasons) + 1)})"

    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    for name, *cells in zip(designs, *columns.values(), strict=True):
        rows.append([f"`{name}`" if "=" in name else name, *map(shown, cells)])
    notes = [
        f"{number}. " + re.sub(r"([\\`*_<\[])", r"\\\1", reason)
        for reason, number in reasons.items()
    ]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *notes]).strip()


def main() -> int:
    tables = {"designs": designs_table, "corpus": corpus_table, "formats": files_table}
    parser = argparse.ArgumentParser("scripts/compatibility", description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpus/train, corpus/test and parallel/dev")
    parser.add_argument("--only", choices=tables, help="write just this table")
    parser.add_argument("--work", type=Path, help="keep the tokenizers here, and reuse them")
    parser.add_argument("--environments", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not shutil.which("llama-tokenize"):
        parser.error("llama-tokenize is not on PATH. conda-forge has it, as llama.cpp.")
    if not (options.data / "corpus/test").is_dir():
        parser.error(f"{options.data} has no corpus/test.")
    logging.getLogger("tokenloom").setLevel(logging.ERROR)
    os.environ["TIKTOKEN_CACHE_DIR"] = ""  # or it would keep a copy of each rank file

    differs = False
    with tempfile.TemporaryDirectory() as scratch:
        (work := (options.work or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for name in [options.only] if options.only else tables:
            designs, columns = tables[name](options.data, work, options.environments)
            print(table := markdown(designs, columns))
            mark = f"<!-- {name} -->"
            before, _, after = PAGE.read_text("utf-8").split(mark)
            PAGE.write_text(f"{before}{mark}\n\n{table}\n\n{mark}{after}", "utf-8")
            verdicts = {cell.verdict for cells in columns.values() for cell in cells}
            differs |= name != "designs" and "differs" in verdicts
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
