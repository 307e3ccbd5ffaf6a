"""Small bases of every spelling, real ones from the Hub, and plain ways to look at a result."""

import json
from functools import cache

import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from support.texts import ENGLISH, invented
from tokenloom.adapt.extension import learn_tokens
from tokenloom.counts.counter import Counting
from tokenloom.counts.words import Words
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.reachable import unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec

BPES = ["bytes", "whole words", "unsplit", "prefix", "suffix"]
KINDS = [*BPES, "unigram", "wordpiece"]
HUB = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "pythia": "EleutherAI/pythia-70m",
    "t5": "google-t5/t5-small",
}
OLD = [text[:1500].encode("ascii", "ignore").decode() for text in ENGLISH[:40]]
NEW = [text[:1500] for text in ENGLISH[40:50]] + invented("ru", 20) + invented("zh", 10)


@cache
def base(kind):
    if kind in HUB:
        return spec_of(Tokenizer.from_file(hf_hub_download(HUB[kind], "tokenizer.json")))
    spec = json.loads(_trained(kind).to_str())
    if kind == "unsplit":  # as Llama 2: trained on words, then given whole texts
        entries = spec["model"]["vocab"]
        entries |= {token: index for index, token in enumerate(FALLBACK_TOKENS, len(entries))}
        spec["pre_tokenizer"], spec["model"]["byte_fallback"] = None, True
    if kind == "whole words":  # as Llama 3, which has entries that no merge makes
        entries = spec["model"]["vocab"]
        entries |= {"Ð°": len(entries), "ĠÐ°Ð°": len(entries) + 1}
        spec["model"]["ignore_merges"] = True
    return TokenizerSpec(spec)


def _trained(kind):
    keys = {"vocab_size": 600, "special_tokens": ["<unk>"], "show_progress": False}
    if kind == "unigram":
        tokenizer = Tokenizer(models.Unigram())
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **keys)
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.Metaspace(),
            decoders.Metaspace(),
        )
    elif kind == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
        trainer = trainers.WordPieceTrainer(**keys)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    elif kind in ("bytes", "whole words"):
        tokenizer = Tokenizer(models.BPE())
        trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **keys)
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    elif kind == "unsplit":
        tokenizer, trainer = Tokenizer(models.BPE(unk_token="<unk>")), trainers.BpeTrainer(**keys)
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    else:
        affix = {"continuing_subword_prefix": "##"}
        affix = affix if kind == "prefix" else {"end_of_word_suffix": "</w>"}
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>", **affix))
        trainer = trainers.BpeTrainer(**affix, **keys)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.train_from_iterator(OLD, trainer)
    return tokenizer


def spec_of(tokenizer):
    return TokenizerSpec.from_backend(tokenizer)


def load(spec):
    return spec.backend()


def ids(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).ids


def total(spec, texts):
    encodings = load(spec).encode_batch_fast(texts, add_special_tokens=False)
    return sum(len(encoding) for encoding in encodings)


def counted(spec, texts):
    counter = Counting(pipeline_of(spec), (), native=True).counter()
    counter.add(pa.array(texts, pa.large_string()))
    return Words(*counter.drain())


def learn(spec, texts, new_tokens, **keys):
    return learn_tokens(spec, counted(spec, texts), new_tokens=new_tokens, **keys)


def assert_only_grew(spec, learned):
    """Old ids stay; the new ones follow them, are distinct, and can each be produced."""
    old, new = load(spec).get_vocab(), load(learned.spec).get_vocab()
    assert old.items() <= new.items()
    assert sorted(new.values()) == list(range(len(old) + len(learned.pieces)))
    assert list(learned.pieces) == list(range(len(old), len(new)))
    strict = learned.spec.replace(
        model=Model({**learned.spec.model.to_json(), "ignore_merges": False})
    )
    assert not learned.pieces.keys() & set(unreachable_ids(strict))


def in_old_ids(learned, new_ids):
    return [old for index in new_ids for old in learned.pieces.get(index, [index])]
