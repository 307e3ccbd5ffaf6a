"""Run tokenizer folders in each runtime, and say how its ids compare with ours."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from tokenizers import Tokenizer

import tokenloom
from support.bpes import ids_of
from support.runtimes import runtime_ids
from tokenloom.export.differences import Difference
from tokenloom.export.format import Refusal
from tokenloom.export.formats import EXPORT_FORMATS
from tokenloom.export.trial import is_tie
from tokenloom.tokenizer.loading import load_by_name
from tokenloom.tokenizer.spec import TokenizerSpec

HERE = Path(__file__).resolve().parent
MESSAGES = [
    {"role": "user", "content": "Which way is north?"},
    {"role": "assistant", "content": "Туда, 2 km."},
    {"role": "user", "content": "谢谢"},
]

Texts = dict[str, list[str]]
"""By group."""


@dataclass(frozen=True)
class Cell:
    verdict: str
    reason: str = ""


SAME = Cell("same ids")


def libraries(folders: list[Path], texts: Texts, root: Path, work: Path) -> dict[str, list[Cell]]:
    """The runtimes that read the folder as it is. Chats are compared with the first one's."""
    job, answer = work / "job.json", work / "answer.json"
    flat = _flat(texts)
    job.write_text(
        json.dumps({"folders": list(map(str, folders)), "texts": flat, "messages": MESSAGES})
    )
    script = HERE / "encode.py"
    commands = [
        ("transformers", [sys.executable, script, "transformers"]),
        ("transformers", [root / ".venv-transformers4/bin/python", script, "transformers"]),
        ("tokenizers", [root / ".venv-tokenizers1/bin/python", script, "tokenizers"]),
        ("transformers.js", ["node", HERE / "encode.cjs"]),
    ]
    environment = os.environ | {"NODE_PATH": str(root / ".venv-node/node_modules")}
    ours = [[row.ids for row in _backend(folder).encode_batch_fast(flat)] for folder in folders]
    columns, chats = {}, []
    for name, command in commands:
        subprocess.run([*command, job, answer], check=True, env=environment)
        given = json.loads(answer.read_bytes())
        chats = chats or [each.get("chat") for each in given["answers"]]
        columns[f"{name} {given['version']}"] = [
            _judge_answer(texts, *each) for each in zip(ours, chats, given["answers"], strict=True)
        ]
    return columns


def exports(folders: list[Path], texts: Texts) -> dict[str, list[Cell]]:
    names = {
        "tiktoken": f"tiktoken {version('tiktoken')}",
        "sentencepiece": f"sentencepiece {version('sentencepiece')}",
        "gguf": f"llama.cpp {_llama_build()}",
    }
    rows = [judge_exports(folder, texts, list(names)) for folder in folders]
    return dict(zip(names.values(), map(list, zip(*rows, strict=True)), strict=True))


def has_export(folder: Path) -> bool:
    loaded = load_by_name(str(folder))
    for format in ("tiktoken", "sentencepiece", "gguf"):
        with suppress(Refusal):
            return bool(EXPORT_FORMATS[format].plan(loaded, None))
    return False


def _llama_build() -> str:
    """conda-forge's programs call themselves build 1, so its records come first."""
    prefix = Path(shutil.which("llama-tokenize")).resolve().parents[1]
    for record in prefix.glob("conda-meta/llama.cpp-*.json"):
        return json.loads(record.read_bytes())["version"]
    shown = subprocess.run(["llama-cli", "--version"], capture_output=True, text=True, check=True)
    return re.search(r"version: (\S+)", shown.stdout + shown.stderr)[1]


def _judge_answer(texts: Texts, ours: list, chat: list | None, answer: dict) -> Cell:
    if "error" in answer:
        return Cell("fails", re.sub(r" at line \d+ column \d+", "", answer["error"].split("\n")[0]))
    cell = _compare(texts, ours, answer["ids"])
    if cell == SAME and answer.get("chat", chat) != chat:
        return Cell("differs", "On a chat.")
    return cell


def judge_exports(
    source: Path | str, texts: Texts, formats: list[str], *, read_again: bool = False
) -> list[Cell]:
    """A text that differs must be of a kind that the export names.

    With `read_again`, a last cell says whether the exports come back with the same ids.
    """
    loaded = load_by_name(str(source))
    backend, flat = loaded.spec.backend(), _flat(texts)
    ours, cells = ids_of(backend, flat), []
    changed = []
    with tempfile.TemporaryDirectory() as scratch:
        for format in formats:
            try:
                out = tokenloom.export(tokenizer=source, format=format, out=f"{scratch}/{format}")
            except Refusal as refusal:
                cells.append(Cell("refused", refusal.reason))
                continue
            named = EXPORT_FORMATS[format].plan(loaded, None).differences
            theirs = runtime_ids(format, out.path, flat, backend)
            cells.append(compare_excepting(texts, loaded.spec, ours, theirs, named))
            if read_again and ids_of(load_by_name(str(out.path)).spec.backend(), flat) != ours:
                changed.append(format)
    if read_again:
        cells.append(Cell("differs", f"From {', '.join(changed)}.") if changed else SAME)
    print(f"{Path(source).name}: {', '.join(cell.verdict for cell in cells)}", file=sys.stderr)
    return cells


def compare_excepting(
    texts: Texts, spec: TokenizerSpec, ours: list, theirs: list, named: list[Difference]
) -> Cell:
    flat = _flat(texts)
    excused = [
        one != other and (is_tie(spec, one, other) or any(kind.found_in(text) for kind in named))
        for text, one, other in zip(flat, ours, theirs, strict=True)
    ]
    mended = [a if excuse else b for a, b, excuse in zip(ours, theirs, excused, strict=True)]
    if (cell := _compare(texts, ours, mended)) != SAME or not any(excused):
        return cell
    return Cell("named exceptions", _compare(texts, ours, theirs).reason)


def _compare(texts: Texts, ours: list, theirs: list) -> Cell:
    named = [(group, text) for group, members in texts.items() for text in members]
    wrong = [each for each, one, other in zip(named, ours, theirs, strict=True) if one != other]
    if not wrong:
        return SAME
    groups = list(dict.fromkeys(group for group, _ in wrong))
    where = ", ".join(groups) if len(groups) < 6 else f"{len(groups)} groups"
    shortest = min((text for _, text in wrong), key=len)
    example = f", such as {shortest!a}" * (len(shortest) < 40)
    return Cell("differs", f"On {len(wrong):,} of {len(named):,} texts ({where}){example}.")


def _backend(folder: Path) -> Tokenizer:
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def _flat(texts: Texts) -> list[str]:
    return [text for group in texts.values() for text in group]
