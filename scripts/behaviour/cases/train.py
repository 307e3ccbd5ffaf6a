"""`train`: each method, design and source of a design, and its refusals."""

from behaviour.cases.common import BPE, CHATS, ENGLISH, GROUPS, LARGE, REAL, RECIPES, Cases, each

METHODS = {
    **dict.fromkeys(("bpe", "unigram", "wordpiece", "superbpe", "pathpiece", "sage", "word"), ""),
    "parity_bpe": "model.parallel=in/parallel",
    "char": "vocab_size=auto",
    "byte": "vocab_size=auto",
}
_TRAIN = f"train {GROUPS} vocab_size=1200 out=out"
_SMALL = f"train {ENGLISH} vocab_size=600 out=out"
_RATIOS = "model=parity_bpe 'model.ratios={en:1,ru:2,zh:1,hi:2,code:1}'"
_VARIANTS = {
    "bpe-limits": "model.min_frequency=3 model.max_token_length=4 allow_smaller=true",
    "bpe-limits-native": "model.min_frequency=3 model.max_token_length=4 engine=native",
    "bpe-no-fallback": "model.alphabet=chars model.byte_fallback=false",
    "bpe-coverage": "model.alphabet=chars model.character_coverage=0.95",
    "bpe-coverage-auto": "model.alphabet=chars model.character_coverage=auto",
    "bpe-foreign-keys": "model.transition=0.5 model.window=4 model.max_word_length=9",
    "unigram-coverage-auto": "model=unigram model.alphabet=chars model.character_coverage=auto",
    "wordpiece-length": "model=wordpiece model.max_word_length=12",
    "superbpe-transition": "model=superbpe model.transition=0.8 memory=1GB",
    "parity-ratios": _RATIOS,
    "parity-window": f"{_RATIOS} model.pooled_merges=100 model.window=20 model.window_alpha=1.5",
    "mix-alpha": "mix.alpha=0.3",
    "mix-weights": "'mix.weights={en:1,ru:5,zh:1,hi:0,code:1}' engine=native",
    "mix-superbpe": "mix.alpha=0 model=superbpe",
    "holdout": "corpus.holdout=0.2",
    "thinning": "thinning=2",
    "one-thread": "threads=1 engine=native",
}
_SMALL_VARIANTS = {
    "size-auto": "vocab_size=auto",
    "size-smaller": "vocab_size=50000 allow_smaller=true",
    "normalizer-steps": "'normalizer.steps=[nfkc,lowercase,"
    "{type:Replace,pattern:{String:q},content:k}]'",
    "split-pattern": r"""'pre_tokenizer.pattern="\S+|\s+"'""",
    "specials-roles": "specials.bos=<s> specials.eos=</s> specials.unk=<unk> specials.mask=<mask> "
    "specials.pad=null specials.add_bos=true specials.add_eos=true chat=none",
    "specials-classifier": "specials.cls=<cls> specials.sep=<sep> model_max_length=128",
    "specials-many": "'specials.extra=[<a>,<b>]' specials.reserved=3 specials.sentinels=4 "
    "specials.fim=true specials.image=true specials.audio=<sound> specials.video=true",
    "specials-last": "specials.position=last 'specials.fim=[<p>,<m>,<s>]' specials.eod=<eod>",
    "chat-own": "chat.template=in/template.jinja 'specials.extra=[<|turn|>,<|eos|>]'",
    "chat-own-end": "chat.template=in/template.jinja 'chat.end_of_turn=<|eos|>' "
    "'specials.extra=[<|turn|>]'",
    "words-list": "'words=[tokenloom,zebra crossing]' model.alphabet=chars",
}


def cases() -> Cases:
    yield from _methods()
    yield from _designs()
    yield from _runs()
    yield from _refusals()


def _methods() -> Cases:
    for name, keys in METHODS.items():
        train = f"{_TRAIN} model={name} {keys}"
        yield f"train-method-{name}", train
        other = "bytes" if name in ("wordpiece", "word", "char") else "chars"
        yield f"train-alphabet-{name}-{other}", f"{train} model.alphabet={other}"
        yield f"train-words-{name}", f"{train} words=in/words.txt"
        if name in ("bpe", "unigram", "wordpiece"):
            yield f"train-engine-{name}-native", f"{train} engine=native"
        if name in ("bpe", "unigram"):
            yield f"train-engine-{name}-native-chars", f"{train} engine=native model.alphabet=chars"
        yield f"train-engine-{name}-tokenizers", f"{train} engine=tokenizers"
        yield (
            f"train-refuse-{name}",
            *each(
                f"{train} overwrite=true",
                "vocab_size=5",
                "vocab_size=3000000 memory=800MB",
                "vocab_size=200000",
            ),
        )
    for name, keys in _VARIANTS.items():
        yield f"train-{name}", f"{_TRAIN} {keys}"


def _designs() -> Cases:
    for name in RECIPES:
        yield f"train-recipe-{name}", f"{_TRAIN} recipe={name} vocab_size=1800"
    for name in CHATS:
        yield f"train-chat-{name}", f"{_SMALL} chat={name}"
    for name in ("bert", "nfc", "nfkc"):
        yield f"train-normalizer-{name}", f"{_TRAIN} normalizer={name} engine=native"
    for name in ("bert", "deepseek", "gpt2", "llama3", "metaspace", "o200k", "qwen2"):
        yield f"train-split-{name}", f"{_TRAIN} pre_tokenizer={name} engine=native"
    for name, keys in _SMALL_VARIANTS.items():
        yield f"train-{name}", f"{_SMALL} {keys}"
    for name in (*REAL, LARGE):
        yield f"train-base-{name}", f"{_TRAIN} base=in/{name}"
    yield "train-base-changed", f"{_SMALL} base=in/smollm model=unigram chat=llama3"
    yield "train-base-own", f"{_SMALL} base=../train-recipe-llama2/out"
    yield "train-base-hub", f"{_SMALL} base=user/same"


def _runs() -> Cases:
    yield "train-process", f"python -m tokenloom {_SMALL}"
    yield "train-defaults", "train corpus.max_bytes=50kB"
    yield "train-config", "train --config in/config.yaml out=out"
    yield "train-repeat", f"train --config {BPE}/config.yaml out=out"
    yield "train-overwrite", _SMALL, _SMALL, f"{_SMALL} vocab_size=500 overwrite=true"
    yield "train-sweep", f"train {ENGLISH} out=out -m vocab_size=400,500 model=bpe,superbpe"
    yield "train-sweep-failing", f"train {ENGLISH} out=out -m vocab_size=400,90000"
    yield "train-memory-counts", "count corpus.path=in/rare-words.txt engine=native out=out"
    bounded = "train counts=../train-memory-counts/out vocab_size=600 memory=800MB out=out"
    yield "train-memory-tokenizers", *each(f"{bounded} engine=tokenizers", "thinning=1", "")
    yield "train-memory-native", f"{bounded} model=superbpe model.alphabet=chars"
    yield "train-llama2-short", f"{_SMALL} recipe=llama2 corpus.path=in/parallel/en.txt"


def _refusals() -> Cases:
    yield (
        "train-refuse-methods",
        *each(
            _TRAIN,
            "model.character_coverage=0.9",
            "model=char model.character_coverage=0.9",
            "model=word model.character_coverage=0.9",
            "model=wordpiece model.character_coverage=auto",
            "model.alphabet=chars model.byte_fallback=false model.character_coverage=auto",
            "model=unigram model.alphabet=chars model.character_coverage=auto engine=tokenizers",
            "model=byte",
            "model=superbpe pre_tokenizer=bert",
            "model=superbpe model.transition=2",
            "model=parity_bpe",
            f"{_RATIOS} model.parallel=in/parallel",
            "model=parity_bpe 'model.ratios={en:1,rus:1}'",
            "model=parity_bpe model.parallel=in/parallel corpus.group_by=null",
            "model=parity_bpe model.parallel=missing",
            "model=parity_bpe model.parallel=in/faulty/parallel-short",
        ),
    )
    yield (
        "train-refuse-designs",
        *each(
            _SMALL,
            *("specials.add_bos=true specials.bos=null", "'specials.fim=[a,b]'", "specials.bos=Ġ"),
            "specials.cls=<c> specials.sep=<s> specials.add_bos=true",
            *("chat.end_of_turn=<e>", "chat.template=none.jinja", "chat=custom"),
            *("""'chat.template="{% if %}"'""", "chat.template=in/faulty/latin1.txt"),
            *(
                "'normalizer.steps=[lowercse]'",
                "'normalizer.steps=[{type:Shout}]'",
                "normalizer=base",
            ),
            *("""'pre_tokenizer.pattern="(a"'""", "pre_tokenizer=custom"),
            *("words=none.txt", "words=in/faulty/empty.txt", "words=in/faulty/latin1.txt"),
            "words=in/words.txt vocab_size=265",
            *("base=./none", "base=in/corpus", "base=user/none", "base=in/broken/no-unk"),
            "base=in/smollm model.alphabet=chars",
        ),
    )
    yield (
        "train-refuse-runs",
        *each(
            _TRAIN,
            *("memory=100MB", "thinning=1000000", "'mix.weights={en:1}'", "'mix.weights={eng:1}'"),
            *("'mix.weights={en:1}' mix.alpha=0.5", "'mix.weights={en:0,ru:0,zh:0,hi:0,code:0}'"),
            *("out=in/words.txt", "out=in/words.txt/a", "out=in/corpus overwrite=true", "out=."),
        ),
    )
