"""Find what pruning costs on unseen text, where the corpus is too small to hold any out.

The folder is pruned on all of the corpus. A trial prunes without a part of it, and is measured on
that part. It has a little less to learn from, so it errs on the safe side.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from tokenloom.adapt.corpus import Texts
from tokenloom.folder.manifest import AdaptedGroup, TokenFigures
from tokenloom.tokenizer.spec import TokenizerSpec


@dataclass(frozen=True)
class Trial:
    spec: TokenizerSpec
    dropped: frozenset[int]
    """The base's ids that it lacks."""
    texts: Texts
    """What it didn't learn from."""

    def with_its_figures(
        self, groups: Mapping[str, AdaptedGroup], base: TokenizerSpec
    ) -> dict[str, AdaptedGroup]:
        """The groups' entries of the manifest, with the tokens that the unseen text takes."""
        before, after = self._figures(base), self._figures(self.spec)
        return {
            name: {**group, "before": before[name], "after": after[name]}
            if name in self.texts
            else group
            for name, group in groups.items()
        }

    def _figures(self, spec: TokenizerSpec) -> dict[str, TokenFigures]:
        encoder, found = spec.backend(), dict[str, TokenFigures]()
        for name, texts in self.texts.items():
            encodings = encoder.encode_batch_fast(texts, add_special_tokens=False)
            ids = [index for each in encodings for index in each.ids]
            found[name] = {
                "bytes": sum(len(text.encode()) for text in texts),
                "tokens": len(ids),
                "unknown_tokens": sum(index == spec.model.unknown_id for index in ids),
            }
        return found
