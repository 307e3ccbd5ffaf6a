"""Which files make up a tokenizer and a model. Of a stranger's folder, no other is sent."""

import re

CARD = "README.md"
RUN_CONFIG = "config.yaml"

_TOKENIZER = re.compile(
    r"tokenizer(_config)?\.json|(tokenizer|spiece|sentencepiece(\.bpe)?|spm|tiktoken)\.model"
    r"|(vocab|special_tokens_map|added_tokens|chat_template|tekken)\.json|(vocab|merges)\.txt"
    r"|chat_template\.jinja|additional_chat_templates/[^/]+\.jinja"
)
_MODEL_SETTINGS = re.compile(
    r"((generation|adapter|processor|preprocessor|video_preprocessor)_)?config\.json"
)
_SHARD = r"(-\d+-of-\d+)?"
_SAFETENSORS = re.compile(rf"(adapter_)?model{_SHARD}\.safetensors(\.index\.json)?")
_PICKLES = re.compile(rf"pytorch_model{_SHARD}\.bin(\.index\.json)?")
_ANY_WEIGHTS = re.compile(
    r"(?!(.*/)?(training_args|optimizer|scheduler|scaler|rng_state|tokenizer)[^/]*$)"
    r".*\.(safetensors|bin|pt|pth|ckpt|h5|keras|msgpack|onnx|gguf|tflite|ot|nemo|npz|mlmodel)"
)
_TERMS = re.compile(r"(LICEN[CS]E|NOTICE)(\.txt|\.md)?")


def is_tokenizer_file(name: str) -> bool:
    return bool(_TOKENIZER.fullmatch(name))


def is_vocabulary(name: str) -> bool:
    stems = ("tokenizer.", "vocab.", "tekken.")
    return is_tokenizer_file(name) and (name.startswith(stems) or name.endswith(".model"))


def is_model_setting(name: str) -> bool:
    return bool(_MODEL_SETTINGS.fullmatch(name))


def is_checkpoint_file(name: str) -> bool:
    """Weights that `from_pretrained` would pick up, or their index."""
    return bool(_SAFETENSORS.fullmatch(name) or _PICKLES.fullmatch(name))


def is_weights(name: str) -> bool:
    """Whether this is a file of weights, in any format and any folder."""
    return bool(_ANY_WEIGHTS.fullmatch(name))


def has_model(names: set[str]) -> bool:
    """Whether these hold a checkpoint. An adapter is none: it leaves other weights in use."""
    return any(is_checkpoint_file(name) and not name.startswith("adapter_") for name in names)


def shadows_model(name: str, ours: set[str]) -> bool:
    """Whether transformers could load `name` in place of our checkpoint, or as a part of it."""
    if name in ours or name.startswith("adapter_") or not has_model(ours):
        return False
    return bool(
        _SAFETENSORS.fullmatch(name)
        or (_PICKLES.fullmatch(name) and any(map(_PICKLES.fullmatch, ours)))
    )


def known_files(names: set[str]) -> set[str]:
    """The files to send. Pickled weights are taken only where there are no safetensors."""
    safe = {name for name in names if _SAFETENSORS.fullmatch(name)}
    kinds = [_TOKENIZER, _MODEL_SETTINGS, _TERMS, *([] if has_model(safe) else [_PICKLES])]
    others = {name for name in names if name == CARD or any(k.fullmatch(name) for k in kinds)}
    return safe | others
