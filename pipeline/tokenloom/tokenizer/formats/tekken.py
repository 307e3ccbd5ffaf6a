"""Mistral's `tekken.json`: ranks as tiktoken's, which follow a block of special tokens."""

import base64
import json
from pathlib import Path

from tokenloom.tokenizer.formats.converted import Converted, Damaged, numbered, wrapped
from tokenloom.tokenizer.formats.patterns import splits_for
from tokenloom.tokenizer.formats.tiktoken import ranked_spec

# The early files list none, and mean these.
_FIRST_SPECIALS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)
_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}


def read_tekken(path: Path) -> Converted:
    stored = json.loads(path.read_bytes())
    config = stored["config"]
    first, size = config["default_num_special_tokens"], config["default_vocab_size"]
    entries = stored["vocab"][: size - first]
    if first > 100_000 or [entry["rank"] for entry in entries] != list(range(size - first)):
        raise Damaged(f"it doesn't list the {size - first:,} ranks that its config states")
    ranks = {base64.b64decode(e["token_bytes"], validate=True): first + e["rank"] for e in entries}
    listed = {entry["rank"]: entry["token_str"] for entry in stored.get("special_tokens") or ()}
    named = listed or dict(enumerate(_FIRST_SPECIALS))
    specials = numbered([named.get(index, f"<SPECIAL_{index}>") for index in range(first)])

    roles = {role: text for role, text in _ROLES.items() if text in specials}
    spec = ranked_spec(ranks, specials, splits_for(config["pattern"]))
    return Converted(wrapped(spec, roles.get("bos_token"), None), roles)
