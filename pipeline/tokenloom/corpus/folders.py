"""Which of a folder's files are corpus, and how each is read."""

import re
from dataclasses import replace

from tokenloom.corpus.files import COLUMNAR_FORMATS, RECORD_FORMATS, File


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


_ARCHIVES = _suffixes("7z rar tar tgz zip")
_BINARY = _ARCHIVES | _suffixes(
    "avif bmp gif heic ico jpeg jpg png psd svg tif tiff webp "
    "avi flac m4a mkv mov mp3 mp4 ogg opus wav webm eot otf ttf woff woff2 "
    "doc docx epub ods odt pdf ppt pptx xls xlsx db sqlite mo "
    "a class dll dylib exe jar lib o pyc pyd so wasm whl "
    "bin ckpt gguf h5 npy npz onnx pickle pkl pt pth safetensors"
)
_CODE = _suffixes(
    "bash bat c cc cfg clj cmake cpp cs css cu cxx dart erl ex exs f90 go gradle h hpp hs ini "
    "ipynb java jl js jsx kt lean lua m mjs ml nim php pl proto ps1 py pyi pyx r rb rs scala scss "
    "sh sol sql svelte swift toml ts tsx vue yaml yml zig"
)
_PROSE = _suffixes("htm html md rst tex text txt xml")
_GENERATED_FOLDERS = frozenset({"__MACOSX", "__pycache__", "node_modules", "site-packages"})
_ABOUT_A_DATASET = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|changelog|sources|requirements|makefile"
    r"|(md5|sha\d+|check)sums?)([.-](md|txt|rst|cff|bib))?"
    r"|(dataset_infos?|dataset_dict|state|manifest|metadata|stats|croissant)\.json"
    r"|_success|_(common_)?metadata|cache-[0-9a-f]{16}.*\.arrow|.*\.(md5|sha\d+|crc|lock|log)",
    re.IGNORECASE,
)
_JSON_PER_CODE = 10
"""A source tree may hold this many bytes of .json and .csv for each of code, as in lock files."""


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _GENERATED_FOLDERS


def is_text_by_name(file: File) -> bool:
    return file.suffix in _PROSE or file.suffix in _CODE


def is_binary_by_name(file: File) -> bool:
    return file.suffix in _BINARY


def is_archive(file: File) -> bool:
    return file.suffix in _ARCHIVES


def with_format(file: File, chosen: str | None) -> File:
    return replace(file, format=chosen or RECORD_FORMATS.get(file.suffix, "text"))


def choose_corpus(found: list[File], chosen_format: str | None) -> list[File]:
    """The corpus among the files that a folder or a glob holds, each with its format."""
    files = [
        with_format(replace(file, named=False), None)
        for file in found
        if not is_binary_by_name(file)
    ]
    if chosen_format == "text":
        return [with_format(file, "text") for file in files if file.format not in COLUMNAR_FORMATS]
    described = [file for file in files if not _ABOUT_A_DATASET.fullmatch(file.basename)]
    if chosen_format or _is_dataset(described):
        return [with_format(file, chosen_format) for file in described if file.suffix not in _CODE]
    return [with_format(file, "text") for file in files if not _is_surely_data(file)]


def _is_surely_data(file: File) -> bool:
    """Plain .json and .csv files also lie about in source trees, as settings and fixtures."""
    if file.format in ("json", "csv", "tsv"):
        return file.compression is not None
    return file.format != "text"


def _is_dataset(files: list[File]) -> bool:
    records = [file for file in files if file.format != "text"]
    code_bytes = sum(file.size or 0 for file in files if file.suffix in _CODE)
    weight = sum((f.size or 0) * (_JSON_PER_CODE if _is_surely_data(f) else 1) for f in records)
    return bool(records) and weight >= _JSON_PER_CODE * code_bytes
