"""`corpus.sample=spread`: a source's `max_bytes`, shared equally among its files."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace

from tokenloom.corpus.batches import Documents
from tokenloom.corpus.documents import nothing_fits, prepare_documents
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.files import FileSlice
from tokenloom.corpus.shards import FileShard

_MANY_FILES = 100


@dataclass(frozen=True, kw_only=True)
class SpreadShard(FileShard):
    """Takes the first documents of each file.

    Small files come first, and what they leave is shared by the others. A file that has more than
    fits passes the rest of its share to the next, so shares that are smaller than a document add
    up until one fits.
    """

    def _prepared(self, tally: ReadTally) -> Generator[Documents, None, None]:
        tally.ignored_files += self.ignored_files
        parts = sorted(self.parts, key=lambda part: (part.text_bytes is None, part.text_bytes or 0))
        left, passed_on, too_little = self.rules.max_bytes or 0, 0, 0
        left_out = []
        for index, part in enumerate(parts):
            room = passed_on + (left - passed_on) // (len(parts) - index)
            # Of very many files, don't open each to find that nothing fits yet.
            hopeless = room < 2 * too_little and len(parts) > _MANY_FILES and index + 1 < len(parts)
            taken, has_more = (0, True) if hopeless else (yield from self._head(part, room, tally))
            if has_more and not taken:
                left_out.append(part.file.shown_basename)
                too_little = too_little if hopeless else room
            else:
                too_little = 0
            left -= taken
            passed_on = room - taken if has_more else max(passed_on - taken, 0)
        if left_out and left == self.rules.max_bytes:
            raise nothing_fits(self.name, left)
        if left_out:
            tally.add_unread(left_out)
            tally.note(
                "To draw from more files, raise corpus.max_bytes or set corpus.max_document_bytes."
            )

    def _head(
        self, part: FileSlice, room: int, tally: ReadTally
    ) -> Generator[Documents, None, tuple[int, bool]]:
        """A file's first documents. Returns their size, and whether the file has more."""
        unbounded, taken = replace(self.rules, max_bytes=None), 0
        with closing(replace(self, parts=(part,), ignored_files=0)._read(tally)) as stream:
            for documents in prepare_documents(stream, unbounded, tally, self.name):
                kept = documents[: documents.count_within(room - taken)]
                tally.documents -= len(documents) - len(kept)
                if len(kept):
                    taken += kept.size()
                    yield kept
                if len(kept) < len(documents):
                    return taken, True
        return taken, False
