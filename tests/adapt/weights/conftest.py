import json

import pytest

from support.changes import model_in
from support.models import save_model, tiny_tokenizer


@pytest.fixture
def base(tmp_path):
    """Saves a tiny model as `tmp_path / "base"`, and returns a function that opens it.

    `config` and `generation` are merged into those files, where `...` deletes a key.
    """

    def save(family, config=None, generation=None, **options):
        folder = save_model(tmp_path / "base", family, **options)
        for name, edits in {"config.json": config, "generation_config.json": generation}.items():
            if edits:
                merged = json.loads((folder / name).read_text()) | edits
                (folder / name).write_text(
                    json.dumps({k: v for k, v in merged.items() if v != ...})
                )
        return lambda: model_in(folder, tiny_tokenizer())

    return save
