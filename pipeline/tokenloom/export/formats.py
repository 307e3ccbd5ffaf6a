"""The table of export formats."""

from pkgutil import resolve_name

from tokenloom.export.format import ExportFormat

_DECLARATIONS = (
    "gguf:GGUF",
    "tiktoken:TIKTOKEN",
    "sentencepiece:SENTENCEPIECE",
    "vocab:VOCAB",
    "hf:HF",
)
EXPORT_FORMATS: dict[str, ExportFormat] = {
    each.name: each for each in (resolve_name(f"{__package__}.{d}") for d in _DECLARATIONS)
}
