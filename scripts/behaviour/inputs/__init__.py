"""The files that cases read, which each case sees as `in/`. They are built once, into the cache."""

import hashlib
import os
import sys
from pathlib import Path

from behaviour.checkouts import CACHE, ROOT, built_once


def prepare_inputs() -> Path:
    code = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    return built_once(CACHE / f"inputs-{hashlib.sha256(code).hexdigest()[:16]}", _build)


def _build(folder: Path) -> None:
    from behaviour.inputs import corpora, models, tokenizers

    data = Path(os.environ.get("TOKENLOOM_TEST_DATA", ROOT.parent / "shared/data"))
    if not data.is_dir():
        sys.exit(f"There are no corpora in {data}. Set TOKENLOOM_TEST_DATA.")
    print("Building the inputs …", file=sys.stderr)
    corpora.build(folder, data)
    tokenizers.build(folder)
    models.build(folder)
