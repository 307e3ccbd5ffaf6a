"""The keys of a GGUF: the model of llama.cpp that cuts text as a BPE does, and the specials."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokenloom.config.files import read_config
from tokenloom.export import bpe
from tokenloom.export.format import TRAIN_THE_DEFAULT, Refusal, quoted
from tokenloom.export.gguf import RUNTIME
from tokenloom.pretrained.config import generation_stop_ids, read_model_config, stated_rows
from tokenloom.protocol.chat_check import check_template
from tokenloom.protocol.specials import base_specials
from tokenloom.runtime.manifest import MANIFEST, is_ours
from tokenloom.tokenizer import steps
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.pipeline import named_splits, pipeline_of
from tokenloom.tokenizer.spec import TokenizerSpec

# A GGUF can only name a split. dbrx is Llama 3's without the lookup of whole words.
_PRE = {"gpt2": "gpt-2", "llama3": "dbrx", "qwen2": "qwen2", "qwen35": "qwen35", "smollm": "smollm"}
_APPROXIMATED = {"o200k": "marks and capitals beyond ASCII", "deepseek": "the tilde"}
_NEW_CHARACTERS = "characters newer than llama.cpp's tables (Unicode 15.1)"
_LONG_S = "an apostrophe before a long s ('ſ)"
_SPLIT_EXCEPTIONS = {"llama3": [_LONG_S], "qwen2": [_LONG_S], "qwen35": [_LONG_S]}
# Control characters but for tab and line ends, and the first bytes of planes 4 to 16.
_RARE_BYTES = {*range(0x20), 0x7F, *range(0xF1, 0xF5)} - set(b"\t\n\r")
# llama.cpp insists on merges. This one can't apply, since no byte is written so.
_IDLE_MERGE = f"{steps.METASPACE} {steps.METASPACE}"

_SPACES = steps.replace_text(" ", steps.METASPACE)
_PREFIX = steps.Step.of("Prepend", prepend=steps.METASPACE)
# GGUF's own spelling.
_ROLES = {"unk": "unknown", "sep": "seperator", "pad": "padding", "mask": "mask"}


@dataclass(frozen=True)
class GgufModel:
    keys: dict[str, object]
    """Those under `tokenizer.ggml.`."""
    exceptions: list[str]


def byte_model(spec: TokenizerSpec) -> GgufModel:
    model, name = spec.model, bpe.split_name(bpe.splits_of(spec, RUNTIME))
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
        if stray := bpe.derive(spellings, model).unreachable:
            raise Refusal(
                f"Only ignore_merges reaches the token {quoted(stray[0])}, and llama.cpp has that "
                "only with the llama3 split.",
                "Train a new vocabulary, or use pre_tokenizer=llama3.",
            )
    exceptions = [_NEW_CHARACTERS, *_SPLIT_EXCEPTIONS.get(name or "", [])] if merges else []
    if missing := bpe.missing_bytes(spec):
        if not _RARE_BYTES.issuperset(missing):
            raise Refusal(
                f"The bytes {bpe.listed_bytes(missing)} have no token.", TRAIN_THE_DEFAULT
            )
        exceptions.append(f"the bytes {bpe.listed_bytes(missing)}, which have no token")
    return GgufModel({"model": "gpt2", "pre": pre, "merges": merges or [_IDLE_MERGE]}, exceptions)


def character_model(spec: TokenizerSpec, size: int) -> GgufModel:
    """llama.cpp's `llama` model: SentencePiece's BPE, which never splits."""
    model, pipeline = spec.model, pipeline_of(spec)
    vocabulary = model.vocabulary
    if strange := [step for step in pipeline.normalizers if step not in (_PREFIX, _SPACES)]:
        raise bpe.refuse_normalizer(strange[0], RUNTIME)
    if not model.byte_fallback or not all(token in vocabulary for token in FALLBACK_TOKENS):
        raise Refusal("llama.cpp's BPE on characters needs byte fallback.", TRAIN_THE_DEFAULT)
    spellings = [token.spelling for token in spec.tokens.values() if token.kind == "piece"]
    _require_idle_splits(pipeline.normalizers, pipeline.splits, spellings)

    derived = bpe.derive([*spellings, *FALLBACK_TOKENS], model)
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
    normalizers: tuple[steps.Step, ...], splits: tuple[steps.Step, ...], spellings: list[str]
) -> None:
    """Spaces must become ▁, and no token may span a place where the text is cut."""
    if splits and splits[-1].kind == "Metaspace":
        *earlier, last = splits
        fits = last == steps.metaspace_step("never") and not normalizers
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
    splitter = steps.word_splitter([], splits)
    for spelling in spellings:
        if steps.METASPACE * 2 in spelling or len(steps.pretokens(splitter, spelling)) > 1:
            raise Refusal(
                f"llama.cpp's BPE on characters doesn't split text, so it would make the token "
                f"{quoted(spelling)} across the metaspace split's cuts, as in indented lines.",
                TRAIN_THE_DEFAULT,
            )


@dataclass(frozen=True)
class FolderSettings:
    """What the files beside a tokenizer say of it."""

    stop_ids: Sequence[int] = ()
    fim: Sequence[str] = ()
    """Prefix, middle and suffix, if they have names of their own. llama.cpp knows the usual."""
    rows: int = 0
    """How many embedding rows the model has."""


def read_settings(files: Files | None) -> FolderSettings:
    if not files:
        return FolderSettings()
    stop_ids, fim = generation_stop_ids(files), None
    if files.folder and is_ours(files.folder):
        stop_ids = [*(files.read_json(MANIFEST) or {}).get("stop_ids", ()), *stop_ids]
        if stored := files.fetch("config.yaml"):
            fim = read_config(stored).get("specials", {}).get("fim")
    return FolderSettings(
        [index for index in stop_ids if isinstance(index, int)],
        fim if isinstance(fim, list) else (),
        stated_rows(read_model_config(files)) or 0,
    )


def special_keys(
    source: LoadedTokenizer, settings: FolderSettings, ids: Mapping[str, int]
) -> tuple[dict[str, object], list[str]]:
    """The keys under `tokenizer.ggml.`, and notes."""
    before, after = source.spec.wrapping
    bos, eos = _added_at("bos", before, source), _added_at("eos", after, source)
    end_of_turn, end_of_document = _end_of_turn(source), base_specials(source).eod
    # Without these keys llama.cpp would take ordinary tokens for them.
    eos = eos or end_of_turn or end_of_document
    named = {"bos": bos or end_of_document or eos, "eos": eos, "eot": end_of_turn}
    named |= {key: source.roles.get(f"{role}_token") for role, key in _ROLES.items()}
    named |= dict(zip(("fim_pre", "fim_mid", "fim_suf"), settings.fim, strict=False))
    found = {key: ids[text] for key, text in named.items() if text and text in ids}

    # Generation ends at eos, eot and eom alike, so further stop ids take the free places.
    texts = {index: text for text, index in ids.items()}
    stops = dict.fromkeys([*settings.stop_ids, ids.get(end_of_document or "", -1)])
    waiting = [i for i in stops if i in texts and i not in (found.get("eos"), found.get("eot"))]
    for key in ("eos", "eot", "eom"):
        if waiting and key not in found:
            found[key] = waiting.pop(0)
    notes = [f"A GGUF has no key left to make {texts[index]} a stop token." for index in waiting]
    if "eos" not in found:
        notes.append("There is no eos_token, so llama.cpp will end texts at an ordinary token.")
    keys = {f"{key}_token_id": index for key, index in found.items()}
    return keys | {"add_bos_token": bool(before), "add_eos_token": bool(after)}, notes


def template_keys(source: LoadedTokenizer) -> dict[str, object]:
    """The keys under `tokenizer.`."""
    keys: dict[str, object] = {}
    for name, template in source.templates.items():
        suffix = "" if name == "default" else "." + re.sub("[^A-Za-z0-9]", "_", name)
        keys[f"chat_template{suffix}"] = _for_llama_cpp(template, source.roles)
    others = [key.partition(".")[2] for key in keys if "." in key]
    return keys | ({"chat_templates": others} if others else {})


def _for_llama_cpp(template: str, roles: Mapping[str, str]) -> str:
    """Change a template so that llama.cpp renders what transformers does."""
    # It always supplies a date_string and a bos_token.
    template = re.sub(r"\bdate_string\b", "given_date", template)
    if "bos_token" in template and "bos_token" not in roles:
        template = "{%- set bos_token = '' -%}" + template
    # Its `in` fails on an undefined value, which our templates of the first release give it.
    return template.replace("and content[0].type in [", "and (content[0].type or '') in [")


def _added_at(role: str, added: tuple[str, ...], source: LoadedTokenizer) -> str | None:
    token = source.roles.get(f"{role}_token", added[0] if added else None)
    if added not in ((), (token,)):
        raise Refusal(
            f"encode adds {' '.join(added)} to a text, where llama.cpp can add only {role}_token.",
            f"Train with specials.add_{role} in place of that.",
        )
    return token


def _end_of_turn(source: LoadedTokenizer) -> str | None:
    if "default" not in source.templates:
        return None
    added = source.spec.added_texts
    return check_template(
        source.templates["default"], origin="", tokens=added, roles=source.roles, end_of_turn=None
    ).end_of_turn
