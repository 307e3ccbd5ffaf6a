"""Read real vocabulary files, write them in every format, and read those again."""

import base64
import json
import sys
from collections.abc import Callable
from pathlib import Path
from shutil import copy

import mistral_common
import tiktoken
import zstandard
from huggingface_hub import hf_hub_download
from mistral_common.tokens.tokenizers.sentencepiece import SentencePieceTokenizer
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from runners import Cell, Texts, compare_excepting, judge_exports
from tiktoken_ext.openai_public import r50k_pat_str

import tokenloom
from support.bpes import ids_of
from support.runtimes import runtime_ids
from support.vocabularies import SENTENCEPIECE_OPTIONS, train_sentencepiece
from tokenloom.export.differences import containing
from tokenloom.tokenizer.byte_level import to_bytes
from tokenloom.tokenizer.loading import load_by_name

FORMATS = ["sentencepiece", "tiktoken", "gguf", "vocab", "hf"]
Encode = Callable[[list[str]], list[list[int]]]


def formats_table(data: Path, work: Path, texts: Texts) -> tuple[list[str], dict[str, list[Cell]]]:
    flat = [text for group in texts.values() for text in group]
    (work := work / "files").mkdir(exist_ok=True)
    names, rows = [], []
    for name, path, encode in _sources(data, work):
        spec = load_by_name(str(path)).spec
        ours = ids_of(spec.backend(), flat)
        written_out = containing("", spec.added_texts)
        read = compare_excepting(texts, spec, ours, encode(flat), [written_out])
        print(name, read, file=sys.stderr)
        names.append(name)
        rows.append([read, *judge_exports(path, texts, FORMATS, read_again=True)])
    columns = ["read", *(f"as `{format}`" for format in FORMATS), "each read again"]
    return names, dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True))


def _sources(data: Path, work: Path) -> list[tuple[str, Path, Encode]]:
    def by(format: str, path: Path | str) -> Encode:
        return lambda texts: runtime_ids(
            format, path, texts, load_by_name(str(path)).spec.backend()
        )

    def by_mistral(tokenizer: Tekkenizer | SentencePieceTokenizer) -> Encode:
        return lambda texts: [tokenizer.encode(text, bos=False, eos=False) for text in texts]

    t5 = Path(hf_hub_download("google-t5/t5-small", "spiece.model"))
    models = {
        "t5-small's `spiece.model`": t5,
        "XLM-R's `.model`": hf_hub_download(
            "FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"
        ),
    }
    lines = _training_lines(data)
    for name, options in SENTENCEPIECE_OPTIONS.items():
        models[f"trained: {name}"] = train_sentencepiece(
            work / f"{name}.model", lines, 8000, options
        )
    found = [(name, Path(path), by("sentencepiece", path)) for name, path in models.items()]

    if not (extended := work / "t5-russian").exists():
        corpus = data / "corpus/train/ru.jsonl.zst"
        tokenloom.extend(base=t5, corpus=corpus, new_tokens=1000, weights=False, out=extended)
    found.append(("t5-small with 1,000 Russian pieces", extended, by("hf", extended)))

    for path in sorted(Path(mistral_common.__file__).with_name("data").iterdir()):
        reader = Tekkenizer.from_file if path.suffix == ".json" else SentencePieceTokenizer
        found.append((f"Mistral's `{path.name}`", path, by_mistral(reader(path))))

    for repo, files in (
        ("google-bert/bert-base-uncased", ["vocab.txt"]),
        ("google-bert/bert-base-cased", ["vocab.txt"]),
        ("openai-community/gpt2", ["vocab.json", "merges.txt"]),
    ):
        (alone := work / repo.partition("/")[2]).mkdir(exist_ok=True)
        copies = [Path(copy(hf_hub_download(repo, name), alone)) for name in files]
        found.append((f"{alone.name}'s `{files[0]}`", copies[0], by("hf", repo)))
    return [*found, _gpt2_ranks(copies[0])]


def _gpt2_ranks(vocabulary: Path) -> tuple[str, Path, Encode]:
    """OpenAI's r50k_base, byte for byte. It is known by its hash, so it gets another name."""
    ids = json.loads(vocabulary.read_bytes())
    specials = {"<|endoftext|>": ids.pop("<|endoftext|>")}
    ranks = {to_bytes(token): index for token, index in ids.items()}
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
    (path := vocabulary.parent.with_name("ranks.tiktoken")).write_bytes(b"".join(lines))
    encoding = tiktoken.Encoding(
        "r50k", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=specials
    )
    return "r50k_base", path, lambda texts: encoding.encode_batch(texts, allowed_special="all")


def _training_lines(data: Path) -> list[str]:
    lines = []
    for path in sorted((data / "corpus/train").glob("*.jsonl.zst")):
        with zstandard.open(path, "rt", encoding="utf-8") as rows:
            for _, row in zip(range(30), rows, strict=False):
                lines += json.loads(row)["text"][:2000].split("\n")
    return lines
