"""The worked example of docs/job.md."""

import json
import re
from base64 import b64decode

import numpy as np
import pytest

from support.examples import SECRETS, block, run_all, write_corpora
from support.runs import backend, manifest


def places_with_a_secret(folder):
    def leaks(texts):
        return any(secret[5:10] in text for text in texts for secret in SECRETS)

    first, second = backend(folder / "sweep/vocab_size=2000"), backend(folder / "v2")
    ids = np.concatenate([np.fromfile(file, np.uint16) for file in folder.glob("shards/*.npy")])
    ranks = (folder / "v2.tiktoken").read_text().splitlines()
    texts = {
        "trained": first.get_vocab(),
        "extended": second.get_vocab().keys() - first.get_vocab().keys(),
        "shards": [second.decode(ids.tolist())],
        "export": [b64decode(line.split()[0]).decode(errors="replace") for line in ranks],
    }
    return {place for place, each in texts.items() if leaks(each)}


@pytest.mark.parametrize("drops", [True, False])
def test_one_file_takes_a_job_from_counting_to_publishing(tmp_path, hub, drops):
    file = block("job.md", "yaml")
    (write_corpora(tmp_path) / "team.yaml").write_text(
        file if drops else re.sub("drop:.*", "", file)
    )
    done = run_all(block("job.md", "sh"), tmp_path)
    assert [each.stderr for each in done] == [""] * 8
    everywhere = {"trained", "extended", "shards", "export"}
    assert places_with_a_secret(tmp_path) == (set() if drops else everywhere)
    rows = json.loads((tmp_path / "report/metrics.json").read_text())["rows"]
    assert len({row["tokenizer"] for row in rows}) == 2
    assert manifest(tmp_path / "v2")["vocab_size"] == 2200
