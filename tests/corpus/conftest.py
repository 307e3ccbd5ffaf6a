import json
import pickle
from dataclasses import dataclass

import pytest

from tokenloom.config.schema import CorpusConfig
from tokenloom.corpus.batches import MAX_DOCUMENT_BYTES
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.plan import plan_shards
from tokenloom.corpus.shards import Shard
from tokenloom.errors import UserError


@dataclass
class Read:
    shards: list[Shard]
    groups: dict[str, list[str]]
    tally: ReadTally

    @property
    def texts(self):
        return [text for texts in self.groups.values() for text in texts]


class Corpus:
    """Writes files into a folder, and reads them as the pipeline would."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    def plan(self, path=None, data=None, splits_cleanly=max, **keys):
        # `max` of two texts is true, and pickles.
        return plan_shards(CorpusConfig(path=path, **keys), data, splits_cleanly=splits_cleanly)

    def read(self, path=None, **keys):
        """Also holds each shard to what it promises."""
        result = Read(self.plan(path, **keys), {}, ReadTally())
        for shard in result.shards:
            if shard.portable and "splits_cleanly" not in keys:
                shard = pickle.loads(pickle.dumps(shard))
            tally = ReadTally()
            for batch in shard.batches(tally):
                batch.texts.validate(full=True)
                texts = batch.texts.to_pylist()
                sizes = [len(text.encode()) for text in texts]
                assert 0 < min(sizes) <= max(sizes) <= MAX_DOCUMENT_BYTES
                assert sum(sizes) <= 4 * MAX_DOCUMENT_BYTES
                assert shard.groups is None or batch.group in shard.groups
                result.groups.setdefault(batch.group, []).extend(texts)
            assert shard.size in (None, tally.stored_bytes)
            result.tally += tally
        assert result.tally.documents == len(result.texts)
        return result

    def texts(self, name, content, **keys):
        return self.read(self.write(name, content), **keys).texts

    def refusal(self, path=None, **keys):
        """The message with which planning stops."""
        return _message(self.plan, path, keys)

    def failure(self, path=None, **keys):
        """The message with which planning or reading stops."""
        return _message(self.read, path, keys)


def _message(action, path, keys):
    with pytest.raises(UserError) as caught:
        action(path, **keys)
    assert type(caught.value) is UserError
    assert len(str(caught.value).splitlines()) <= 2
    return str(caught.value)


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path)
