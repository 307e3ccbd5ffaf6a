import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tokenloom
from support.runs import in_this_process

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The corpora that live outside the repository. Only CI insists on them."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("TOKENLOOM_TEST_DATA", default))
    if not folder.is_dir():
        reason = f"no corpora in {folder}; set TOKENLOOM_TEST_DATA"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    """`tokenloom.train` into a fresh folder, verifying in this process to save a start-up each."""

    def run(data=None, **keys):
        keys.setdefault("out", tmp_path_factory.mktemp("run") / "tokenizer")
        with in_this_process():
            return tokenloom.train(data, **keys)

    return run


@pytest.fixture(scope="session")
def count(tmp_path_factory):
    def run(data=None, **keys):
        keys.setdefault("out", tmp_path_factory.mktemp("run") / "counts")
        return tokenloom.count(data, **keys)

    return run
