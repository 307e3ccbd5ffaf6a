"""The two sides of every comparison here: the native counter, and `tokenizers` set up by conf/."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
import yaml
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from tokenloom.counts.native import NativeCounter
from tokenloom.tokenizer.pipeline import TextPipeline, named_normalizers, named_splits

CONF = Path(__file__).resolve().parents[2] / "conf"


def read_patterns(split):
    pattern = yaml.safe_load((CONF / f"pre_tokenizer/{split}.yaml").read_bytes()).get("pattern", [])
    return [pattern] if isinstance(pattern, str) else pattern


def make_normalizer(name):
    steps = yaml.safe_load((CONF / f"normalizer/{name}.yaml").read_bytes()).get("steps", [])
    return normalizers.Sequence(
        [
            getattr(normalizers, step.upper())()
            if isinstance(step, str)
            else getattr(normalizers, step.pop("type"))(**step)
            for step in steps
        ]
    )


def make_pre_tokenizer(split):
    if split == "bert":
        return pre_tokenizers.BertPreTokenizer()
    if split == "whitespace":
        return pre_tokenizers.WhitespaceSplit()
    return pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in read_patterns(split)]
    )


def between_specials(documents, specials):
    tokenizer = Tokenizer(models.WordLevel({"\0unknown": 0}, unk_token="\0unknown"))
    tokenizer.add_special_tokens([AddedToken(special, normalized=False) for special in specials])
    for document in documents:
        encoding = tokenizer.encode(document)
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            if token == 0:
                yield document[start:end]


def count_by_tokenizers(documents, split="qwen35", normalizer="none", specials=()):
    normalize = make_normalizer(normalizer).normalize_str
    pre_tokenize = make_pre_tokenizer(split).pre_tokenize_str
    pieces = between_specials(documents, specials) if specials else documents
    return Counter(word for piece in pieces for word, _ in pre_tokenize(normalize(piece)) if word)


def drain_as_counter(counter):
    words, counts = counter.drain()
    words.validate(full=True)
    counted = Counter(dict(zip(map(bytes.decode, words.to_pylist()), counts.tolist(), strict=True)))
    assert len(counted) == len(words), "a word is listed twice"
    return counted


def named_pipeline(split, normalizer="none"):
    return TextPipeline(normalizer, named_normalizers(normalizer), split, named_splits(split))


def count_natively(documents, split="qwen35", normalizer="none", specials=()):
    counter = NativeCounter(named_pipeline(split, normalizer), specials)
    counter.add(pa.array(documents, pa.large_string()))
    return drain_as_counter(counter)


def assert_same_counts(documents, **pipeline):
    ours = count_natively(documents, **pipeline)
    theirs = count_by_tokenizers(documents, **pipeline)
    # The differences alone, since pytest takes minutes to compare large tables.
    assert (list(ours - theirs)[:5], list(theirs - ours)[:5]) == ([], [])
