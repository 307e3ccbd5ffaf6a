"""Refuse, before the work, a tokenizer that `AutoTokenizer` would alter beside its model.

For some model types, such as qwen2, transformers rebuilds the pipeline whatever the files say.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenloom.adapt.source import Source, new_specials, same_pipeline, write_source
from tokenloom.adapt.verifying import garbled_when_loaded, rebuilt_otherwise
from tokenloom.errors import UserError
from tokenloom.runtime.child import Child
from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.loading import Pretrained


def check_loadable(
    old: Pretrained, new: Source, model_config: Mapping[str, Any], remedy: str
) -> None:
    """`remedy` is for a pipeline that is not the base's."""
    specials = [text for text in new_specials(old, new.tokenizer) if not text.isascii()]
    check: Callable[[Path, Sequence[str]], tuple[str, str] | None] = rebuilt_otherwise
    if same_pipeline(old, new.tokenizer):
        if not specials:
            return
        check, remedy = garbled_when_loaded, "Write the special tokens in ASCII."
    with tempfile.TemporaryDirectory() as scratch, Child() as child:
        write_source(Path(scratch), new)
        write_json(Path(scratch, "config.json"), model_config)
        found = child.call(check, Path(scratch), specials)
    if found:
        raise UserError(
            f"Beside a {model_config.get('model_type')} model AutoTokenizer builds a {found[0]}, "
            f"which would treat {found[1]!r} unlike the new tokenizer.json.\n{remedy}"
        )
