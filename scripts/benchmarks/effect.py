"""Adapt real models, and print the rows of the tables in docs/effect.md.

The folders are measured by plain transformers and sentence-transformers, on sentences of the test
text, which no command saw. Whisper's speech comes from the program espeak-ng.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch
import transformers
import zstandard
from scipy.signal import resample_poly
from sentence_transformers import SentenceTransformer

import tokenloom

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NER = "dslim/bert-base-NER"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
T5, WHISPER = "google-t5/t5-small", "openai/whisper-tiny"
SPOKEN = {
    "en": "The weather is nice today, so we are going to the park. Please bring some water.",
    "de": "Guten Morgen. Heute ist das Wetter sehr schön, und wir gehen in die Stadt.",
}


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.corpus, self.work, self.count = options.corpus, work, options.sentences
        self.tune = {"minutes": options.minutes}

    def documents(self, part: str, language: str) -> list[str]:
        file = self.corpus / part / f"{language}.jsonl.zst"
        with zstandard.open(file, "rt", encoding="utf-8") as lines:
            return [json.loads(line)["text"] for line in lines]

    def sentences(self, language: str) -> list[str]:
        """All test sentences of 20 to 400 characters, shuffled."""
        text = "\n".join(self.documents("test", language))
        found = [each for each in re.split(r"(?<=[.!?])\s+|\n", text) if 20 <= len(each) <= 400]
        return random.Random(0).sample(found, len(found))

    def made(self, name: str, command: Callable[..., Any], data: Any = None, **keys: Any) -> str:
        """The folder `name`, which an earlier run with the same --work may have left."""
        if not (self.work / name).exists():
            command(data, out=self.work / name, **keys)
        return str(self.work / name)

    def extended(self, name: str, base: str, language: str, tokens: int) -> tuple[str, str]:
        """With mean rows, and then tuned."""
        corpus = self.corpus / f"train/{language}.jsonl.zst"
        mean = self.made(name, tokenloom.extend, base=base, corpus=corpus, new_tokens=tokens)
        keys = {"base": mean, "corpus": corpus, "tune": self.tune}
        return mean, self.made(f"{name}-tuned", tokenloom.tune, **keys)


def manifest(folder: str) -> dict[str, Any]:
    return json.loads(Path(folder, "manifest.json").read_bytes())


def row(*cells: object) -> None:
    shown = (f"{cell:.4f}" if isinstance(cell, float | np.floating) else cell for cell in cells)
    print(f"| {' | '.join(map(str, shown))} |", flush=True)


def tuning_row(name: str, tuned: str, mean_loss: float, tuned_loss: float) -> None:
    steps, won = manifest(tuned)["tuning"]["steps"], 100 * (1 - tuned_loss / mean_loss)
    row(name, mean_loss, tuned_loss, f"{won:.0f} %", f"{steps:,}")


def vectors(name: str, texts: list[str]) -> np.ndarray:
    return SentenceTransformer(name, device="cpu").encode(texts, normalize_embeddings=True)


def embedder(bench: Bench) -> None:
    folders = bench.extended("minilm", MINILM, "de", 1000)
    texts = bench.sentences("de")[: bench.count]
    base = vectors(MINILM, texts)
    losses = [1 - (vectors(folder, texts) * base).sum(1).mean() for folder in folders]
    tuning_row("all-MiniLM-L6-v2, 1 − cosine", folders[1], *losses)


def predictions(name: str, texts: list[str], *, by_word: bool) -> torch.Tensor:
    """The probabilities for each text, or for the first token of each word."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    kind = "AutoModelForTokenClassification" if by_word else "AutoModelForSequenceClassification"
    model, found = getattr(transformers, kind).from_pretrained(name), []
    for at in range(0, len(texts), 16):
        batch = tokenizer(texts[at : at + 16], padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            chances = model(**batch).logits.softmax(-1)
        for number, each in enumerate(chances):
            words = batch.word_ids(number)
            firsts = [words.index(word) for word in sorted(set(words) - {None})]
            found.append(each[firsts] if by_word else each[None])
    return torch.cat(found)


def classifier(bench: Bench, name: str, base: str) -> None:
    folders = bench.extended(name, base, "en", 100)
    old, new = (transformers.AutoTokenizer.from_pretrained(each) for each in (base, folders[0]))
    changed = [text for text in bench.sentences("en") if old.encode(text) != new.encode(text)]
    texts = sorted(changed[: bench.count], key=len)
    before, *after = (predictions(each, texts, by_word=base == NER) for each in (base, *folders))
    moved = [(each - before).abs().sum(-1).mean().item() / 2 for each in after]
    flipped = [(each.argmax(-1) != before.argmax(-1)).float().mean().item() for each in after]
    tuning_row(f"{name}, change in probability", folders[1], *moved)
    tuning_row(f"{name}, predictions changed", folders[1], *flipped)


def translator(bench: Bench) -> None:
    """The task is to give German sentences of the parallel text for their English ones."""
    folders = bench.extended("t5", T5, "de", 500)
    english, german = (
        (bench.corpus.parent / f"parallel/test/{code}.txt").read_text("utf-8").splitlines()[:100]
        for code in ("en", "de")
    )
    bits = []
    for name in (T5, *folders):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model, nats = transformers.AutoModelForSeq2SeqLM.from_pretrained(name), 0.0
        for source, target in zip(english, german, strict=True):
            prompt = f"translate English to German: {source}"
            batch = tokenizer(prompt, text_target=target, return_tensors="pt")
            with torch.no_grad():
                nats += model(**batch).loss.item() * batch["labels"].numel()
        bits.append(nats / np.log(2) / len("".join(german).encode()))
    tuning_row(
        f"t5-small, bits per byte over {bits[0]:.3f}", folders[1], *np.subtract(bits[1:], bits[0])
    )


def latin(bench: Bench) -> None:
    """The cosine is 1 wherever the tokens stay, so every sentence's tokens are compared too."""
    folder = bench.made("latin", tokenloom.prune, base=MULTILINGUAL, scripts=["Latin"])
    is_latin = regex.compile(r"[\p{Latin}\p{Common}\p{Inherited}]*").fullmatch
    languages = ("de", "en", "es", "fr", "sw", "tr", "vi")
    texts = [text for code in languages for text in bench.sentences(code) if is_latin(text)]
    old, new = (transformers.AutoTokenizer.from_pretrained(each) for each in (MULTILINGUAL, folder))
    differing = [text for text in texts if old.tokenize(text) != new.tokenize(text)]
    sample = [*differing, *random.Random(0).sample(texts, bench.count)]
    lowest = (vectors(folder, sample) * vectors(MULTILINGUAL, sample)).sum(1).min()
    row("scripts=[Latin]", f"{len(new):,}", f"{len(differing)} of {len(texts):,}", f"{lowest:.6f}")


def pruned(bench: Bench) -> None:
    documents, texts = bench.documents("train", "en"), bench.sentences("en")[: bench.count]
    sizes = np.cumsum([len(each.encode()) for each in documents])
    small, base = documents[: np.searchsorted(sizes, 300_000)], vectors(MULTILINGUAL, texts)
    for name, scripts in (("by counts", []), ("scripts=auto", ["auto"])):
        keys = {"base": MULTILINGUAL, "vocab_size": 20_000, "scripts": scripts}
        folder = bench.made(name, tokenloom.prune, small, **keys)
        cosines = (vectors(folder, texts) * base).sum(1)
        row(name, manifest(folder)["effect"]["after"], cosines.mean(), cosines.min())


def speech(text: str, language: str, file: Path) -> np.ndarray:
    subprocess.run(["espeak-ng", "-v", language, "-s", "140", "-w", file, text], check=True)
    with wave.open(str(file)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 2**15
        return resample_poly(samples, 16_000, sound.getframerate()).astype(np.float32)


def transcriber(bench: Bench) -> None:
    corpus = bench.corpus / "train/de.jsonl.zst"
    folder = bench.made("whisper", tokenloom.extend, base=WHISPER, corpus=corpus, new_tokens=500)
    old, new = (
        transformers.pipeline("automatic-speech-recognition", each) for each in (WHISPER, folder)
    )
    for language, text in SPOKEN.items():
        sound = speech(text, language, bench.work / "speech.wav")
        for timestamps in (False, True, "word"):
            keys = {
                "return_timestamps": timestamps,
                "generate_kwargs": {"language": language, "num_beams": 1},
            }
            before, after = old(sound, **keys), new(sound, **keys)
            row("whisper-tiny", language, timestamps, before == after, after["text"].strip())


CASES: dict[str, Callable[[Bench], None]] = {
    "minilm": embedder,
    "ner": lambda bench: classifier(bench, "bert-base-NER", NER),
    "sst2": lambda bench: classifier(bench, "SST-2", SST2),
    "t5": translator,
    "latin": latin,
    "pruned": pruned,
    "whisper": transcriber,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="has train/ and test/, with LANG.jsonl.zst")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--sentences", type=int, default=500, help="to measure each model on")
    parser.add_argument("--work", type=Path, help="keep the folders here, and use those that are")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            CASES[name](Bench(options, options.work or Path(scratch)))


if __name__ == "__main__":
    main()
