"""Give a folder its base's tokenizer class, where that class follows the new `tokenizer.json`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from tokenloom.errors import listed
from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.classes import TokenizerClass, wrapping_text, wrappings_of
from tokenloom.tokenizer.probes import PROBES, SPLIT_PROBES
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import pretokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

# No short text need show these.
_MODEL_SWITCHES = ("ignore_merges", "max_input_chars_per_word", "dropout")


class ClassDiffers(Exception):
    """A class would not do what the folder's files say. The argument says how, after "would"."""


@contextmanager
def trying_class(folder: Path, own: TokenizerClass, spec: TokenizerSpec) -> Iterator[None]:
    """Name the class in the folder's config. If the block fails, the folder is as before."""
    file = folder / "tokenizer_config.json"
    plain = file.read_bytes()
    config = json.loads(plain)
    before, after = spec.wrapping
    # From these, some classes of transformers 4 rebuild the post-processor.
    adds = {
        "add_bos_token": config.get("bos_token") in before,
        "add_eos_token": config.get("eos_token") in after,
    }
    write_json(
        file,
        dict.fromkeys(own.roles) | config | adds | {"tokenizer_class": own.name, **own.options},
    )
    for name, contents in own.files.items():
        (folder / name).write_bytes(contents)
    try:
        yield
    except Exception:
        file.write_bytes(plain)
        for name in own.files:
            (folder / name).unlink()
        raise


def require_same(
    own: TokenizerClass,
    loaded: "PreTrainedTokenizerFast",
    saved: Tokenizer,
    base: TokenizerSpec,
    spec: TokenizerSpec,
) -> None:
    """Hold the `loaded` folder to its file, `saved`, and to what the class did for the base.

    Where the class chooses the tokens around a text, as NLLB's does, `saved` is set to follow it.
    """
    if type(loaded).__name__ != own.name:
        raise ClassDiffers("not be loaded beside this model")
    theirs = loaded.backend_tokenizer
    switches = ([getattr(t.model, n, None) for n in _MODEL_SWITCHES] for t in (theirs, saved))
    if type(theirs.model) is not type(saved.model) or next(switches) != next(switches):
        raise ClassDiffers("build another kind of model")
    if (text := _treated_otherwise(loaded, saved, [*SPLIT_PROBES, *PROBES])) is not None:
        raise ClassDiffers(f"rebuild the text pipeline, and treat {text[:40]!r} unlike the file")
    wrappings = wrappings_of(loaded)
    as_for_base = wrappings[""] == own.wrappings[""] and spec.wrapping == base.wrapping
    if wrappings[""] != wrapping_text(saved):
        if not as_for_base:
            raise ClassDiffers(f"wrap texts as {wrappings[''].partition(', ')[0]}")
        saved.post_processor = theirs.post_processor
    for option, wanted in own.wrappings.items():
        if option and wrappings.get(option) != wanted:
            raise ClassDiffers(f"give other tokens for {option} than in the base")


def given_up(own: TokenizerClass, why: str, instead: str) -> str:
    """The note for a class that could not be kept."""
    options = [name for name in own.takes if name != "errors"]
    lost = f"its own methods and options ({listed(options)})" if options else "its own methods"
    return (
        f"The base's class, {own.name}, would {why}. So this folder loads as a {instead}, "
        f"which follows tokenizer.json, and gives up {lost}."
    )


def _treated_otherwise(
    loaded: "PreTrainedTokenizerFast", saved: Tokenizer, texts: Sequence[str]
) -> str | None:
    """The first text that the two split or encode differently, alone or after a special token."""
    if token := loaded.eos_token or loaded.sep_token:
        texts = [*texts, f"a{token}b {token} c"]
    theirs = loaded(list(texts), add_special_tokens=False)["input_ids"]
    for text, ids in zip(texts, theirs, strict=True):
        if ids != saved.encode(text, add_special_tokens=False).ids:
            return text
    # A small vocabulary may hide another split. Without one, as in Llama 2, only the ids tell.
    backend = loaded.backend_tokenizer
    if len(pretokens(saved, "one two")) > 1:
        return next((t for t in texts if pretokens(backend, t) != pretokens(saved, t)), None)
    return None
