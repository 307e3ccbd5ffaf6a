"""`extend`, `prune` and `transplant`."""

from behaviour.cases.common import BPE, COUNTS, ENGLISH, GROUPS, LARGE, REAL, RUSSIAN, Cases, each

_EXTEND, _PRUNE, _TRANSPLANT = (f"{name} out=out" for name in ("extend", "prune", "transplant"))
_EXTENSIONS = {
    "words": "words=in/words.txt",
    "scripts": f"{GROUPS} new_tokens=40 'scripts=[Cyrillic]' mix.alpha=0",
    "counts": f"counts={COUNTS} new_tokens=40",
    "specials": "'specials.extra=[<a>]' specials.reserved=2 specials.fim=true specials.image=true "
    "specials.mask=<mask> specials.add_bos=true",
    "chat": "chat=llama3",
    "own-chat": "chat.template=in/template.jinja 'specials.extra=[<|turn|>,<|eos|>]'",
}


def cases() -> Cases:
    yield from _tokenizers()
    yield from _weights()
    yield from _refusals()


def _tokenizers() -> Cases:
    trained = ("method-unigram", "method-superbpe", "method-sage", "method-word", "recipe-llama2")
    bases = [(name, f"in/{name}", 9000) for name in REAL]
    bases += [(name.partition("-")[2], f"../train-{name}/out", 1180) for name in trained]
    for name, base, size in bases:
        keys = f"base={base} weights=false {RUSSIAN}"
        yield f"adapt-extend-{name}", f"{_EXTEND} {keys} new_tokens=50 words=in/words.txt"
        yield f"adapt-prune-{name}", f"{_PRUNE} {keys} vocab_size={size}"
        yield f"adapt-transplant-{name}", f"{_TRANSPLANT} {keys} tokenizer={BPE}"
    large = f"base=in/{LARGE} weights=false {RUSSIAN}"
    yield f"adapt-extend-{LARGE}", f"{_EXTEND} {large} new_tokens=50"
    yield f"adapt-prune-{LARGE}", f"{_PRUNE} {large} vocab_size=15000"
    for name, keys in _EXTENSIONS.items():
        yield f"adapt-extend-{name}", f"{_EXTEND} base={BPE} weights=false {keys}"
    yield (
        "adapt-extend-repair",
        (
            f"{_EXTEND} base=in/sound weights=false corpus.path=in/corpus/hi.jsonl new_tokens=40 "
            "repair_split=true"
        ),
    )
    yield (
        "adapt-prune-keep",
        (f"{_PRUNE} base={BPE} weights=false counts={COUNTS} vocab_size=500 keep=in/words.txt"),
    )
    yield "adapt-sweep", f"{_EXTEND} base=in/sound weights=false {ENGLISH} -m new_tokens=5,10"


def _weights() -> Cases:
    for name in ("llama", "phi", "bert", "t5", "gemma3"):
        base = f"base=in/tiny-{name}"
        yield f"adapt-weights-extend-{name}", f"{_EXTEND} {base} {ENGLISH} new_tokens=60"
        yield f"adapt-weights-prune-{name}", f"{_PRUNE} {base} {ENGLISH} vocab_size=266"
        yield f"adapt-weights-transplant-{name}", f"{_TRANSPLANT} {base} tokenizer={BPE}"
    yield "adapt-weights-transplant-nested", f"{_TRANSPLANT} base=in/tiny-gemma3 tokenizer=in/sound"
    yield "adapt-weights-pythia", f"{_EXTEND} base=in/pythia {RUSSIAN} new_tokens=50"
    yield "adapt-weights-minilm", f"{_PRUNE} base=in/minilm {ENGLISH} vocab_size=5000"
    yield "adapt-weights-hub", f"{_EXTEND} base=user/model chat=chatml pad_to_multiple_of=64"
    yield (
        "adapt-weights-rename",
        (f"{_EXTEND} base=in/tiny-llama 'specials.rename={{<|spare|>:<|new|>,<|turn|>:<|go|>}}'"),
    )
    tune = f"base=in/tiny-llama {ENGLISH} tune.steps=3 tune.batch_tokens=64 threads=1"
    yield "adapt-tune-extend", f"{_EXTEND} {tune} new_tokens=20"
    yield "adapt-tune-transplant", f"{_TRANSPLANT} {tune} tokenizer=../train-chat-chatml/out"


def _refusals() -> Cases:
    yield (
        "adapt-refuse-extend",
        *each(
            f"{_EXTEND} base=in/sound weights=false",
            *("", "new_tokens=5", f"{ENGLISH} new_tokens=90000", "'words=[the]'"),
            *("'scripts=[Cyrillic]' 'words=[ox]'", f"{ENGLISH} new_tokens=5 'scripts=[Cyrilic]'"),
            *("'words=[ox]' pad_to_multiple_of=8", f"{ENGLISH} new_tokens=5 tune.steps=1"),
            *("'specials.rename={<|spar|>:<a>}'", "'specials.rename={<|spare|>:<|bos|>}'"),
            *("'specials.rename={the:<a>}'", "'specials.rename={<|spare|>:<a>,<|turn|>:<a>}'"),
            *("'words=[ox]' out=in/sound/inside", "'words=[ox]' base=in/broken/remote-tokenizer"),
            "base=../train-method-wordpiece/out specials.unk=<other>",
        ),
    )
    yield (
        "adapt-refuse-prune",
        *each(
            f"{_PRUNE} base=in/sound weights=false",
            *("vocab_size=265", f"{ENGLISH} vocab_size=900", f"{ENGLISH} vocab_size=100"),
            f"{ENGLISH} vocab_size=265 keep=none.txt",
        ),
    )
    yield (
        "adapt-refuse-transplant",
        *each(
            f"{_TRANSPLANT} base=in/tiny-llama",
            *("tokenizer=in/wider", "tokenizer=./none", "tokenizer=in/sound tune.steps=1"),
        ),
    )
    broken = ("adapter", "quantized", "remote-model", "pickled-weights", "cut-weights")
    yield (
        "adapt-refuse-weights",
        *each(
            f"{_EXTEND} 'words=[ox]'",
            *(f"base=in/broken/{name}" for name in broken),
            *("base=in/sound", "base=in/tiny-misfit", f"base=in/tiny-bert {ENGLISH} tune.steps=1"),
        ),
    )
