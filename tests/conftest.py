import gc
import importlib.metadata
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tokenloom
from tokenloom.runtime.child import Child

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_REAL_CHILD = {name: getattr(Child, name) for name in ("__init__", "__exit__", "call")}


def pytest_configure():
    # Libraries read these when first imported. Idle threads would spin on the other workers' cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # imports and Numba make millions of objects, and little garbage
    importlib.metadata.version = cache(importlib.metadata.version)  # every manifest asks


def pytest_ignore_collect(collection_path, config):
    """`-m fast` skips the imports of the files that have no such test."""
    if config.option.markexpr == "fast" and collection_path.match("test_*.py"):
        return b"mark.fast" not in collection_path.read_bytes() or None
    return None


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _children_in_this_process():
    """Each child process would spend seconds on importing transformers. See `real_child`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Child, "__init__", lambda self: None)
        patch.setattr(Child, "__exit__", lambda self, *error: None)
        patch.setattr(Child, "call", lambda self, function, *arguments: function(*arguments))
        yield


@pytest.fixture
def real_child(monkeypatch):
    """Load and verify tokenizers in a child process without torch, as users' runs do."""
    for name, method in _REAL_CHILD.items():
        monkeypatch.setattr(Child, name, method)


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
    """`tokenloom.train` into a fresh folder."""

    def run(data=None, **keys):
        keys.setdefault("out", tmp_path_factory.mktemp("run") / "tokenizer")
        return tokenloom.train(data, **keys)

    return run


@pytest.fixture(scope="session")
def count(tmp_path_factory):
    def run(data=None, **keys):
        keys.setdefault("out", tmp_path_factory.mktemp("run") / "counts")
        return tokenloom.count(data, **keys)

    return run
