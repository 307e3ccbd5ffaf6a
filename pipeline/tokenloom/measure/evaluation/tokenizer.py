"""The tokenizers that `evaluate` compares, and how it encodes text with them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Encoding, Tokenizer

from tokenloom.encode.encoder import Encoder, LibraryEncoder, choose_encoder, id_type
from tokenloom.errors import UserError
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.spec import Token, TokenizerSpec

_EASY_CUTS = (("one two", " three four"), ("one two\n", "three four"))


@dataclass(frozen=True)
class EvaluatedTokenizer:
    name: str
    spec: TokenizerSpec
    backend: Tokenizer
    encoder: Encoder
    """For the whole text. The sampled metrics need offsets and decoding, so use `backend`."""
    tokens: Mapping[int, Token]
    unknown: int | None
    id_limit: int
    """One more than the highest id. The ids may have gaps."""

    def encode(self, texts: Sequence[str], *, offsets: bool = False) -> list[Encoding]:
        encode = self.backend.encode_batch if offsets else self.backend.encode_batch_fast
        try:
            return encode(texts, add_special_tokens=False)
        except Exception as error:  # `tokenizers` raises the bare Exception
            raise UserError(
                f"{self.name} can't encode some text: {error}\n"
                "Mend it (tokenloom check shows how), or leave it out of tokenizers."
            ) from error

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(len, self.encode(texts)), np.int64, len(texts))

    def cuts_cleanly(self, left: str, right: str) -> bool:
        """Whether these two texts have the same tokens apart as together."""
        first, second, whole = self.encode([left, right, left + right])
        return first.ids + second.ids == whole.ids


def prepare_tokenizer(
    name: str, pretrained: LoadedTokenizer, text_bytes: int | None = 0
) -> EvaluatedTokenizer:
    """Turn off its truncation, padding, dropout and post-processor, which would skew counts.

    `text_bytes` is about how much it will encode, or None if that isn't known.
    """
    spec = pretrained.spec
    spec = spec.replace(model=spec.model.without_dropout(), post_processors=())
    library = LibraryEncoder(spec, name)
    backend = library.backend
    # Loading renumbers added tokens whose ids leave a gap or collide.
    loaded = ((token, backend.token_to_id(token.text)) for token in spec.added_tokens)
    spec = spec.replace(added_tokens=[token.with_id(i) for token, i in loaded if i is not None])
    if not (tokens := spec.tokens):
        raise UserError(f"{name} has no tokens. Train it, or leave it out of tokenizers.")
    library.dtype = id_type(spec)
    encoder, _ = choose_encoder(spec, name, "auto", text_bytes, library)
    unknown = spec.model.unknown_id
    return EvaluatedTokenizer(name, spec, backend, encoder, tokens, unknown, max(tokens) + 1)


def shared_cut_test(tokenizers: Sequence[EvaluatedTokenizer]) -> Callable[[str, str], bool]:
    """A test of whether a cut between two texts leaves every tokenizer's tokens as they are.

    It ignores a tokenizer that no cut suits, such as Llama 2's, which marks each text's start.
    """
    asked = [each for each in tokenizers if any(each.cuts_cleanly(*cut) for cut in _EASY_CUTS)]
    return lambda left, right: all(each.cuts_cleanly(left, right) for each in asked)


def expand_sweeps(names: Sequence[str]) -> list[str]:
    """Each name once. A folder that holds only tokenizer folders is replaced by those."""
    return list(dict.fromkeys(run for name in names for run in _runs_in(name) or [name]))


def with_baseline(given: Sequence[str], baseline: str | None) -> tuple[list[str], str | None]:
    """The tokenizers' names, and which is the baseline. One that isn't among them joins them."""
    names = expand_sweeps(given)
    if not baseline:
        return names, None
    baseline = _find_baseline(baseline, names)
    return list(dict.fromkeys([*names, baseline])), baseline


def _find_baseline(baseline: str, names: Sequence[str]) -> str:
    """The one of `names` that it means, however its path is spelt, or else itself."""
    if _runs_in(baseline):
        raise UserError(
            f"baseline={baseline} is a sweep. Name one run, as {_runs_in(baseline)[0]}."
        )
    path = Path(baseline).expanduser().resolve()
    same = [name for name in names if Path(name).expanduser().resolve() == path]
    runs = [] if path.exists() else [name for name in names if name.endswith(f"/{baseline}")]
    if len(runs) > 1:
        raise UserError(f"baseline={baseline} could be {' or '.join(runs[:2])}. Name it in full.")
    return (same or runs or [baseline])[0]


def _runs_in(name: str) -> list[str]:
    folder = Path(name).expanduser()
    own_files = ("tokenizer*", "vocab.*", "*.model")
    if not folder.is_dir() or any(f.is_file() for own in own_files for f in folder.glob(own)):
        return []
    runs = [file.parent.name for file in folder.glob("[!.]*/tokenizer.json")]
    runs.sort(key=lambda run: re.sub(r"\d+", lambda digits: digits[0].zfill(20), run))
    return [f"{name.rstrip('/')}/{run}" for run in runs]
