"""From a corpus to finished shards, with checkpoints from which a killed run goes on."""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from tokenloom.corpus.batches import check_group_count
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.workers import (
    cluster_executor,
    local_executor,
    plan_shard_workers,
    thread_pool,
)
from tokenloom.encode.formats.raw import Layout, RawShard
from tokenloom.encode.shards.documents import DocumentEncoder, Encoding
from tokenloom.encode.shards.shuffle import Piles, discard_piles, in_shuffled_order
from tokenloom.encode.shards.stream import Position, Step, encode_here, encode_on_workers
from tokenloom.encode.shards.writer import ShardWriter, finish_shard
from tokenloom.errors import TransientError, UserError, plural
from tokenloom.runtime.budget import Budget, total_size
from tokenloom.runtime.manifest import Json, write_json
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import NO_ROOM, Workspace, flush_file

_CHECKPOINT_SECONDS = 0.5


@dataclass(frozen=True)
class EncodeJob:
    shards: Sequence[Shard]
    encoding: Encoding
    layout: Layout
    shuffle: int | None
    identity: object
    """Its `repr` holds all that decides the bytes, but for the corpus."""

    def key(self) -> str:
        inputs = [(shard.identity or secrets.token_hex(), shard.changed) for shard in self.shards]
        decisive = self.identity, inputs, [version(name) for name in ("tokenloom", "tokenizers")]
        return hashlib.sha256(ascii(decisive).encode()).hexdigest()[:32]


@dataclass
class State:
    """What a checkpoint holds."""

    stage: str = "encoding"
    position: Position = (0, 0)
    output: Json = field(default_factory=dict)
    """The state of the piles or the shards that this stage writes."""
    read: dict[str, Json] = field(default_factory=dict)
    """The `ReadTally` of each source's finished inputs."""
    groups: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Built:
    folder: Path
    shards: list[Json]
    read: dict[str, ReadTally]
    groups: dict[str, dict[str, int]]
    resumed: bool


def build_shards(
    job: EncodeJob,
    encoder: DocumentEncoder,
    workspace: Workspace,
    budget: Budget,
    cluster: str | None,
    progress: Progress,
) -> Built:
    root = workspace.saved / job.key()
    # Without its shards, it is of a run that was killed just after it had put them in place.
    for stale in workspace.saved.glob("*"):
        if stale != root or not (root / "shards").exists():
            stale.rename(workspace.scratch / secrets.token_hex(8))
    (root / "shards").mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as stack:
            return _Build(job, root, workspace.scratch, progress, stack).run(
                encoder, budget, cluster
            )
    except TransientError as error:
        workspace.worth_keeping = True
        raise TransientError(
            f"{error}\nRun again with out={workspace.target} to go on from there."
        ) from error
    except OSError as error:
        if error.errno not in NO_ROOM or not (finished := len(list(root.glob("records/*")))):
            raise
        workspace.worth_keeping = True
        raise UserError(
            f"Can't write {workspace.target}: {os.strerror(error.errno)}. {root / 'shards'} holds "
            f"{plural(finished, 'finished shard')}.\nFree some space, and run again with "
            f"out={workspace.target} to go on from there."
        ) from error


class _Build:
    """This thread writes. A second one makes the checkpoints, and others finish the shards."""

    def __init__(
        self, job: EncodeJob, root: Path, scratch: Path, progress: Progress, stack: ExitStack
    ) -> None:
        self._job, self._root, self._scratch = job, root, scratch
        self._progress, self._stack = progress, stack
        self._file = root / "state.json"
        self._resumed = self._file.exists()
        self._state = State(**json.loads(self._file.read_bytes())) if self._resumed else State()
        self._finishing: list[Future[Json]] = []
        self._saving: Future[None] | None = None
        self._handed_on = 0

    def run(self, encoder: DocumentEncoder, budget: Budget, cluster: str | None) -> Built:
        job, state, piles = self._job, self._state, self._root / "piles"
        steps = self._start(encoder, budget, cluster)
        if job.shuffle is not None and state.stage == "encoding":
            self._encode(steps, Piles(piles, job.shuffle, state.output))
            state.stage, state.position, state.output = "shuffling", (0, 0), {}
            self._save([], [])
        writer = ShardWriter(self._root, job.layout, state.output)
        if state.stage == "encoding":
            self._encode(steps, writer)
        elif state.stage == "shuffling":
            with self._progress.stage("Shuffling"):
                self._drain(in_shuffled_order(piles, state.position, self._scratch), writer)
        with self._progress.stage("Finishing"):
            writer.close()
            state.stage = "finishing"
            self._checkpoint(writer)
            self._await_checkpoint()
            records = [future.result() for future in self._finishing]
        shutil.rmtree(piles, ignore_errors=True)
        records.sort(key=lambda record: record["name"])
        read = {source: ReadTally(**tally) for source, tally in state.read.items()}
        return Built(self._root / "shards", records, read, state.groups, self._resumed)

    def _start(
        self, encoder: DocumentEncoder, budget: Budget, cluster: str | None
    ) -> Generator[Step, None, None]:
        """Start the workers. The stream that it returns does nothing until it is read."""
        job, enter, start = self._job, self._stack.enter_context, self._state.position
        workers = plan_shard_workers(job.shards, len(job.shards), budget, cluster, native=True)
        self._finishers: Executor
        if cluster:
            executor = enter(
                cluster_executor(cluster, workers.count, self._scratch, self._progress)
            )
            self._finishers = executor
        else:
            self._finishers = enter(thread_pool(budget.threads))
            executor = enter(local_executor(workers))
        self._most_unfinished = max(workers.count, budget.threads) + 1
        # After a failure, the shards that were full are still finished.
        self._stack.callback(wait, self._finishing)
        self._saver = enter(thread_pool(1))
        if cluster or workers.processes:
            return encode_on_workers(
                job.encoding, job.shards, start, executor, workers, self._scratch
            )
        return encode_here(encoder, job.shards, start, workers.count * workers.threads_each)

    def _encode(self, steps: Generator[Step, None, None], output: Piles | ShardWriter) -> None:
        shards, state = self._job.shards, self._state
        total = total_size(shard.size for shard in shards)
        finished = sum(tally["stored_bytes"] for tally in state.read.values())

        def add_up(step: Step) -> None:
            nonlocal finished
            for group, sums in step.groups.items():
                sums.update(state.groups.get(group, {}))
                state.groups[group] = dict(sums, checksum=sums["checksum"] % 2**64)
            check_group_count(len(state.groups))
            if step.read:
                source = shards[step.position[0] - 1].source
                tally = ReadTally(**state.read.get(source, {})) + ReadTally(**step.read)
                state.read[source], finished = asdict(tally), finished + step.read["stored_bytes"]
            report(finished + step.stored_bytes)

        with self._progress.stage("Encoding", total, "bytes") as report:
            self._drain(steps, output, add_up)

    def _drain(
        self,
        steps: Generator[Step, None, None],
        output: Piles | ShardWriter,
        on_step: Callable[[Step], None] = lambda step: None,
    ) -> None:
        due = time.monotonic() + _CHECKPOINT_SECONDS
        with closing(steps):
            for step in steps:
                if len(step.tokens.rows):
                    output.add(step.tokens)
                on_step(step)
                self._state.position = step.position
                full = isinstance(output, ShardWriter) and len(output.closed) > self._handed_on
                idle = self._saving is None or self._saving.done()
                if full or (idle and time.monotonic() > due):
                    self._checkpoint(output)
                    due = time.monotonic() + _CHECKPOINT_SECONDS
        if isinstance(output, Piles):
            self._checkpoint(output)

    def _checkpoint(self, output: Piles | ShardWriter) -> None:
        self._state.output, files = output.save()
        closed = output.closed[self._handed_on :] if isinstance(output, ShardWriter) else []
        self._handed_on += len(closed)
        self._save(files, closed)

    def _save(self, files: list[Path], closed: list[tuple[str, RawShard]]) -> None:
        self._await_checkpoint()
        self._saving = self._saver.submit(self._write, asdict(self._state), files, closed)

    def _await_checkpoint(self) -> None:
        """Also waits while too many full shards are unfinished, as they take room twice."""
        if self._saving:
            self._saving.result()
        for future in self._finishing[-2 * self._most_unfinished : -self._most_unfinished]:
            future.result()

    def _write(self, state: Json, files: list[Path], closed: list[tuple[str, RawShard]]) -> None:
        write_json(draft := self._scratch / "state.json", state)
        for file in (*files, draft):
            flush_file(file)
        draft.replace(self._file)
        if state["stage"] == "shuffling":
            discard_piles(self._root / "piles", before=state["position"][0])
        self._finishing += [self._finishers.submit(finish_shard, *each) for each in closed]
