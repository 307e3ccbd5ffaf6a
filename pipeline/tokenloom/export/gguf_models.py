"""Which of llama.cpp's models cuts text as a given BPE does."""

from dataclasses import dataclass

from tokenloom.export.bpe import (
    derive,
    listed_bytes,
    missing_bytes,
    refuse_normalizer,
    split_name,
    splits_of,
)
from tokenloom.export.format import TRAIN_THE_DEFAULT, Refusal, quoted
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.pipeline import named_splits, pipeline_of
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import (
    METASPACE,
    Step,
    metaspace_step,
    pretokens,
    replace_text,
    word_splitter,
)

RUNTIME = "llama.cpp"

# A GGUF can only name a split. dbrx is Llama 3's without the lookup of whole words.
_PRE = {"gpt2": "gpt-2", "llama3": "dbrx", "qwen2": "qwen2", "qwen35": "qwen35", "smollm": "smollm"}
_APPROXIMATED = {"o200k": "marks and capitals beyond ASCII", "deepseek": "the tilde"}
_NEW_CHARACTERS = "characters newer than llama.cpp's tables (Unicode 15.1)"
_LONG_S = "an apostrophe before a long s ('ſ)"
_SPLIT_EXCEPTIONS = {"llama3": [_LONG_S], "qwen2": [_LONG_S], "qwen35": [_LONG_S]}
# Control characters but for tab and line ends, and the first bytes of planes 4 to 16.
_RARE_BYTES = {*range(0x20), 0x7F, *range(0xF1, 0xF5)} - set(b"\t\n\r")
# llama.cpp insists on merges. This one can't apply, since no byte is written so.
_IDLE_MERGE = f"{METASPACE} {METASPACE}"

_SPACES = replace_text(" ", METASPACE)
_PREFIX = Step.of("Prepend", prepend=METASPACE)


@dataclass(frozen=True)
class GgufModel:
    keys: dict[str, object]
    """Those under `tokenizer.ggml.`."""
    exceptions: list[str]


def byte_model(spec: TokenizerSpec) -> GgufModel:
    model, name = spec.model, split_name(splits_of(spec, RUNTIME))
    merges = [" ".join(pair) for pair in model.merges]
    if merges and name not in _PRE:
        raise Refusal(
            f"llama.cpp only approximates the {name} split, and misreads {_APPROXIMATED[name]}."
            if name
            else "llama.cpp doesn't know this split, and a GGUF can't hold a pattern.",
            "Train with pre_tokenizer=qwen35, qwen2, llama3 or gpt2, and not with model=superbpe, "
            "which has its own split.",
        )
    pre = _PRE.get(name or "", "gpt-2")  # without merges, any split gives the same ids
    if model.ignore_merges and name == "llama3":
        pre = "llama-bpe"
    elif model.ignore_merges:
        spellings = (token.spelling for token in spec.tokens.values() if token.kind == "piece")
        if stray := derive(spellings, model).unreachable:
            raise Refusal(
                f"Only ignore_merges reaches the token {quoted(stray[0])}, and llama.cpp has that "
                "only with the llama3 split.",
                "Train a new vocabulary, or use pre_tokenizer=llama3.",
            )
    exceptions = [_NEW_CHARACTERS, *_SPLIT_EXCEPTIONS.get(name or "", [])] if merges else []
    if missing := missing_bytes(spec):
        if not _RARE_BYTES.issuperset(missing):
            raise Refusal(f"The bytes {listed_bytes(missing)} have no token.", TRAIN_THE_DEFAULT)
        exceptions.append(f"the bytes {listed_bytes(missing)}, which have no token")
    return GgufModel({"model": "gpt2", "pre": pre, "merges": merges or [_IDLE_MERGE]}, exceptions)


def character_model(spec: TokenizerSpec, size: int) -> GgufModel:
    """llama.cpp's `llama` model: SentencePiece's BPE, which never splits."""
    model, pipeline = spec.model, pipeline_of(spec)
    vocabulary = model.vocabulary
    if strange := [step for step in pipeline.normalizers if step not in (_PREFIX, _SPACES)]:
        raise refuse_normalizer(strange[0], RUNTIME)
    if not model.byte_fallback or not all(token in vocabulary for token in FALLBACK_TOKENS):
        raise Refusal("llama.cpp's BPE on characters needs byte fallback.", TRAIN_THE_DEFAULT)
    spellings = [token.spelling for token in spec.tokens.values() if token.kind == "piece"]
    _require_idle_splits(pipeline.normalizers, pipeline.splits, spellings)

    derived = derive([*spellings, *FALLBACK_TOKENS], model)
    # To llama.cpp a character without a token is a part like any other.
    stray = derived.unmerged + [
        text
        for text in derived.scattered
        if text not in FALLBACK_TOKENS
        and (model.ignore_merges or not all(char in vocabulary for char in text))
    ]
    if stray:
        raise Refusal(
            f"llama.cpp and the merges disagree on where to make the token {quoted(stray[0])}.",
            TRAIN_THE_DEFAULT,
        )
    scores = [0.0] * size
    for spelling, rank in derived.ranks.items():
        scores[vocabulary[spelling]] = -1.0 - rank
    prefixed = _PREFIX in pipeline.normalizers
    return GgufModel({"model": "llama", "scores": scores, "add_space_prefix": prefixed}, [])


def _require_idle_splits(
    normalizers: tuple[Step, ...], splits: tuple[Step, ...], spellings: list[str]
) -> None:
    """Spaces must become ▁, and no token may span a place where the text is cut."""
    if splits and splits[-1].kind == "Metaspace":
        *earlier, last = splits
        fits = last == metaspace_step("never") and not normalizers
        splits = tuple(earlier)
    else:
        fits = normalizers in ((_SPACES,), (_PREFIX, _SPACES), (_SPACES, _PREFIX))
        # Gemma cuts at spaces, of which none are left.
        splits = tuple(step for step in splits if step.literal != " " or step.invert)
    if not fits or splits not in ((), named_splits("metaspace")):
        raise Refusal(
            "llama.cpp's BPE on characters doesn't split text or mark its spaces as this one does.",
            TRAIN_THE_DEFAULT,
        )
    if not splits:
        return
    # This split cuts between two characters always or never, except within a run of spaces.
    splitter = word_splitter([], splits)
    for spelling in spellings:
        if METASPACE * 2 in spelling or len(pretokens(splitter, spelling)) > 1:
            raise Refusal(
                f"llama.cpp's BPE on characters doesn't split text, so it would make the token "
                f"{quoted(spelling)} across the metaspace split's cuts, as in indented lines.",
                TRAIN_THE_DEFAULT,
            )
