"""The figures of docs/fairness.md and docs/steering.md. Each run is a whole process, measured once.

Tokens and documents are counted here with `tokenizers`, and not taken from tokenloom's reports.
"""

import json
import random
import re
from collections import Counter
from itertools import chain

from methods import Bench, documents, run_parts
from tokenizers import Tokenizer

from tokenloom.counts.fair_mix import gini

FOOTER = (
    "\nCopyright Zanzibarrow Mediaworks. Unsubscribeable newsletterettes are dispatched weekly."
    " Quorvex cookiejars personalize everything. Contact helpdeskorama about privacyshields today."
    " All rights are reserved."
)
SPAM_WORDS = ("xqzviagrra", "caasinoo", "bitcoiinz", "cheappillz", "jackpott")


def fair(bench: Bench) -> None:
    solved = f"mix.parallel={bench.data}/parallel/dev"
    designs = {
        "the default": ("bpe",),
        "`pre_tokenizer=clean`": ("bpe", "pre_tokenizer=clean"),
        "`model=superbpe`": ("superbpe",),
        "`recipe=balanced`": ("superbpe", "recipe=balanced"),
        "`recipe=balanced mix.parallel=…`": ("superbpe", "recipe=balanced", solved),
        "`mix.parallel=…`": ("bpe", solved),
        "`model=unigram`": ("unigram",),
        "`model=unigram mix.parallel=…`": ("unigram", solved),
    }
    test = bench.data / "corpus/test"
    groups = {g: documents(test, g) for g in sorted(p.name.split(".")[0] for p in test.iterdir())}
    translations = [p.read_text().splitlines() for p in (bench.data / "parallel/test").iterdir()]
    print("| keys | test text | English | code | dearest group | translations | Gini | s |")
    print("| --- | ---: | ---: | ---: | --- | ---: | ---: | ---: |")
    plain: dict[str, int] = {}
    for label, (model, *keys) in designs.items():
        name = "-".join(re.findall(r"\w+", label))
        seconds, _ = bench.train(name, model, None, *keys)
        tokens = {group: bench.tokens(name, texts) for group, texts in groups.items()}
        costs = [bench.tokens(name, lines) for lines in translations]
        tokens |= {"test": sum(tokens.values()), "translations": sum(costs)}
        plain = plain or tokens
        change = {key: f"{tokens[key] / plain[key] - 1:+.1%}" for key in tokens}
        dearest = max(groups, key=lambda group: float(change[group][:-1]))
        print(
            f"| {label} | {change['test']} | {change['en']} | {change['code']} "
            f"| {dearest} {change[dearest]} | {change['translations']} | {gini(costs):.3f} "
            f"| {seconds:.0f} |"
        )


def steps(bench: Bench) -> None:
    """A step is part of another token, and is itself used less than the last merges are."""
    train, test = (documents(bench.data / "corpus" / part) for part in ("train", "test"))
    bench.train("bpe", "bpe")
    bench.train("reclaimed", "bpe", None, "model.reclaim_steps=true")
    model = json.loads((bench.work / "bpe/tokenizer.json").read_text())["model"]
    uses, ids = Counter(chain.from_iterable(bench.ids("bpe", train))), model["vocab"]
    price = sorted(uses[ids["".join(pair)]] for pair in model["merges"][-101:])[50]
    parts = [uses[ids[part]] for part in {*chain(*model["merges"])} if len(part) > 1]
    print(f"{sum(n < price for n in parts):,} under {price} uses, {parts.count(0)} never used")
    won = json.loads((bench.work / "reclaimed/manifest.json").read_text())["training"]
    print(won, f"{bench.tokens('reclaimed', test) / bench.tokens('bpe', test) - 1:+.2%}")


def _texts(bench: Bench, name: str) -> list[str]:
    tokenizer = Tokenizer.from_file(str(bench.work / name / "tokenizer.json"))
    return tokenizer.decode_batch([[index] for index in range(tokenizer.get_vocab_size())])


def ban(bench: Bench) -> None:
    pattern, every = "[Dd]jango", documents(bench.data / "corpus/test")
    other = [text for text in every if not re.search(pattern, text)]
    for model in ("bpe", "unigram", "wordpiece", "superbpe"):
        names = model, f"{model}-banned"
        bench.train(names[0], model)
        bench.train(names[1], model, None, f"ban=['{pattern}']")
        matching = [sum(bool(re.search(pattern, t)) for t in _texts(bench, n)) for n in names]
        before, after = (bench.tokens(name, other) for name in names)
        tokenizer = Tokenizer.from_file(str(bench.work / names[1] / "tokenizer.json"))
        lossless = tokenizer.decode_batch(bench.ids(names[1], every)) == every
        size = tokenizer.get_vocab_size()
        print(f"{model}: {matching} match, {size:,} tokens, {lossless=}, {after / before - 1:+.3%}")


def rare(bench: Bench) -> None:
    train, test = (documents(bench.data / "corpus" / part) for part in ("train", "test"))
    for least in (0, 3):
        name = f"documents-{least}"
        seconds, _ = bench.train(
            name, "bpe", None, "vocab_size=48000", f"model.min_documents={least}"
        )
        found = Counter(chain.from_iterable(map(set, bench.ids(name, train))))
        single = sum(count == 1 for count in found.values())
        print(f"{name}: {single} in one, {bench.tokens(name, test):,} tokens, {seconds:.0f} s")


def junk(bench: Bench) -> None:
    train, test = (documents(bench.data / "corpus" / part) for part in ("train", "test"))
    rng, corpus = random.Random(0), bench.work / "junk.jsonl"
    spam = "".join(f"{' '.join(rng.choices(SPAM_WORDS, k=10))}\n" for _ in range(48_000))
    rows = [*(text + FOOTER for text in train), spam]
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in rows))
    words = [*SPAM_WORDS, "Zanzibarrow", "Quorvex", "helpdeskorama", "newsletterettes"]
    bench.train("bpe", "bpe")
    for keys in (
        (),
        ("corpus.dedup=lines", "model.min_documents=3"),
        ("corpus.dedup=lines", "corpus.max_repeats=10"),
    ):
        name = "-".join(["junk", *keys])
        seconds, _ = bench.train(name.replace("=", ""), "bpe", corpus, *keys)
        texts = _texts(bench, name := name.replace("=", ""))
        learned = [word for word in words if any(word in text for text in texts)]
        change = bench.tokens(name, test) / bench.tokens("bpe", test) - 1
        print(f"{keys}: {len(learned)} of {len(words)} learned, {change:+.2%}, {seconds:.0f} s")


if __name__ == "__main__":
    run_parts(__doc__, fair, steps, ban, rare, junk)
