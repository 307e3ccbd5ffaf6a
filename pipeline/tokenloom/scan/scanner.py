"""Takes documents through a text pipeline: cut added tokens, normalize, and mark the pre-tokens."""

from collections.abc import Iterator, Sequence

import numpy as np

from tokenloom.scan.added import AddedTokens
from tokenloom.scan.automata import mark_starts
from tokenloom.scan.stages import (
    EVERYTHING,
    Rewrite,
    Stage,
    automata_for,
    normalizer_stages,
    split_stages,
)
from tokenloom.scan.text import (
    BOUNDARY,
    DOCUMENT_END,
    SEPARATOR,
    Bytes,
    Integers,
    Text,
    join_pieces,
)
from tokenloom.tokenizer.spec import AddedToken
from tokenloom.tokenizer.steps import Step, word_splitter

_PORTION_BYTES = 1 << 20


class Scanner:
    """Finds the pre-tokens of documents. It never changes, so threads may share it.

    Making one raises `NotNative` if a step or an added token is of a kind that it can't run.
    """

    def __init__(
        self, normalizers: Sequence[Step], splits: Sequence[Step], added: Sequence[AddedToken]
    ) -> None:
        raw = {token.text: token for token in added if "normalized" not in token.flags}
        late = {token.text: token for token in added if token.text not in raw}
        if late and normalizers:
            normalized = word_splitter(normalizers, []).normalizer.normalize_str
            late = {normalized(text): token for text, token in late.items()}
        raw.pop("", None)
        late.pop("", None)

        stages: list[Stage] = [AddedTokens(raw)] if raw else []
        stages += [stage for step in normalizers for stage in normalizer_stages(step)]
        stages += [AddedTokens(late)] if late else []
        for place, step in enumerate(splits, 1):
            first = place == 1 and not normalizers
            stages += split_stages(step, sees_raw_text=first, is_last=place == len(splits))
        cuts = [stage for stage in stages if isinstance(stage, Rewrite) and stage.only_cuts]
        self.splits = bool(cuts)
        """Whether a pre-token is less than a whole text, as a rule."""
        if cuts and cuts[-1] is stages[-1]:
            self._stages, self._last = stages[:-1], cuts[-1]
        else:
            self._stages, self._last = stages, Rewrite(automata_for(EVERYTHING))

    @property
    def dropped(self) -> list[bytes]:
        """The pieces that are marked like any other but aren't pre-tokens, each one character."""
        return [bytes([SEPARATOR]), bytes([BOUNDARY]), *map(str.encode, self._last.dropped)]

    def scan(self, data: Bytes, offsets: Integers) -> Iterator[tuple[Text, Bytes]]:
        """Yield the documents `data[offsets[k] : offsets[k + 1]]` as texts, with their marks.

        A text has about 1 MB of whole documents, which bounds the working memory and stays in the
        processor's cache. The marks are those of `mark_starts`.
        """
        first = 0
        while first < len(offsets) - 1:
            fitting = int(np.searchsorted(offsets, offsets[first] + _PORTION_BYTES, "right")) - 1
            stop = max(fitting, first + 1)
            ends = np.full(stop - first, DOCUMENT_END, np.int32)
            text = Text(join_pieces(data, offsets[first : stop + 1]), ends)
            for stage in self._stages:
                text = stage(text)
            yield text, mark_starts(text.data, self._last.automata)
            first = stop
