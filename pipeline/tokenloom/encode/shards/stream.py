"""The encoded corpus as one stream in document order, from threads, processes or a cluster."""

import pickle
import secrets
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.workers import Workers, thread_pool
from tokenloom.encode.shards.documents import DocumentEncoder, Encoding, GroupSums
from tokenloom.encode.shards.texts import Texts, ordered_texts
from tokenloom.encode.shards.tokens import ROW, Tokens, read_tokens, write_tokens
from tokenloom.errors import WAITS, TransientError
from tokenloom.runtime.manifest import Json

Position = tuple[int, int]
"""The number of an input, and how many of its rows are done."""

_NO_TOKENS = Tokens(np.empty(0, ROW), np.empty(0, np.uint16), np.empty(0, bool))


@dataclass(frozen=True)
class Step:
    """The next stretch of the stream."""

    tokens: Tokens
    position: Position
    """From where a later run would go on."""
    groups: GroupSums = field(default_factory=dict)
    stored_bytes: int = 0
    """How far its input has been read."""
    read: Json | None = None
    """The `ReadTally` of an input that has ended."""


def encode_here(
    encoder: DocumentEncoder, shards: Sequence[Shard], start: Position, threads: int
) -> Generator[Step, None, None]:
    """This thread reads, and hands on the results in order, while others encode."""

    def encoded(texts: Texts | None, step: Step) -> Step:
        if texts is None:
            return step
        tokens, groups = encoder.encode(texts)
        return replace(step, tokens=tokens, groups=groups)

    pending: deque[Future[Step]] = deque()
    with thread_pool(threads) as pool:
        for index in range(start[0], len(shards)):
            done = start[1] if index == start[0] else 0
            for texts, step in _read(encoder, shards[index], index, done):
                pending.append(pool.submit(encoded, texts, step))
                while pending and (len(pending) > 2 * threads or pending[0].done()):
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def encode_on_workers(
    encoding: Encoding,
    shards: Sequence[Shard],
    start: Position,
    executor: Executor,
    workers: Workers,
    scratch: Path,
) -> Generator[Step, None, None]:
    """Each input is encoded into a file in `scratch`, only so far ahead that no worker waits."""
    stored = scratch / "encoding.pickle"
    stored.write_bytes(pickle.dumps(encoding))

    def submit(index: int) -> Future[Path]:
        done = start[1] if index == start[0] else 0
        return executor.submit(_encode_part, stored, shards[index], done, workers.threads_each)

    futures = map(submit, range(start[0], len(shards)))
    pending = deque(islice(futures, 2 * workers.count))
    try:
        for index in range(start[0], len(shards)):
            part = pending.popleft().result()
            pending.extend(islice(futures, 1))
            for tokens, about in read_tokens(part):
                ended, rows = about["position"]
                groups = {group: Counter(sums) for group, sums in about["groups"].items()}
                yield Step(tokens, (index + ended, rows), groups, about["bytes"], about["read"])
            part.unlink()
    finally:
        for future in pending:
            future.cancel()


def _read(
    encoder: DocumentEncoder, shard: Shard, index: int, done: int
) -> Iterator[tuple[Texts | None, Step]]:
    """The texts after the first `done` rows. After a fault of the network it reads them again."""
    shard, waits = shard.cutting_where(encoder.cuts_cleanly), list(WAITS if shard.portable else ())
    while True:
        tally, rows = ReadTally(), 0
        try:
            with closing(shard.documents(tally)) as stream:
                for texts in ordered_texts(stream, encoder.cuts_cleanly, tally):
                    rows += len(texts.documents)
                    if rows > done:
                        new = replace(texts, documents=texts.documents[done - rows :])
                        done = rows
                        yield new, Step(_NO_TOKENS, (index, rows), {}, tally.stored_bytes)
        except TransientError:
            if not waits:
                raise
            time.sleep(waits.pop(0))
        else:
            yield None, Step(_NO_TOKENS, (index + 1, 0), read=asdict(tally))
            return


def _encode_part(stored: Path, shard: Shard, done: int, threads: int) -> Path:
    part = stored.with_name(f"part-{secrets.token_hex(8)}")  # a task may be run twice
    with part.open("wb") as file:
        for step in encode_here(_encoder_of(stored), [shard], (0, done), threads):
            about = {"position": step.position, "groups": step.groups, "read": step.read}
            write_tokens(file, step.tokens, about | {"bytes": step.stored_bytes})
    return part


@lru_cache(1)
def _encoder_of(stored: Path) -> DocumentEncoder:
    return DocumentEncoder(pickle.loads(stored.read_bytes()))
