import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from transformers import AutoTokenizer

from support.runs import backend, file_bytes, manifest, transformers4_python
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.config.groups import choices
from tokenloom.folder.writer import write_tokenizer
from tokenloom.tokenizer.probes import AWKWARD_TEXTS

BASELINES = ("word", "char", "byte")
DESIGNS = {
    **{recipe: {"recipe": recipe} for recipe in choices("recipe")},
    **{model: {"model": model} for model in choices("model")},
    **{model: {"model": model, "vocab_size": "auto"} for model in BASELINES},
    "parity_bpe": {
        "model": {"name": "parity_bpe", "ratios": {"0": 1, "1": 2}},
        "corpus": {"group_by": "group"},
    },
    "chars": {"model": {"alphabet": "chars"}},
    "extras": {
        "specials": {"image": True, "extra": ["<x>"], "add_bos": True},
        "model_max_length": 4,
    },
    "base": {"base": "google-t5/t5-small"},
}
PROBES = [*AWKWARD_TEXTS, SMALL[50], SMALL[9], "a<|im_end|> b</s>[SEP]<x>"]
_DESCRIBE = """
import json, sys, transformers
folders, probes = json.load(sys.stdin)
chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
found = []
for folder in folders:
    t = transformers.AutoTokenizer.from_pretrained(folder)
    found.append({
        "encoded": dict(t(probes)),
        "decoded": t.batch_decode(t(probes)["input_ids"]),
        "size": len(t),
        "special": sorted(t.all_special_ids),
        "roles": [getattr(t, f"{r}_token_id", None) for r in ("bos", "eos", "pad", "unk", "image")],
        "chat": t.chat_template and dict(t.apply_chat_template(
            chat, return_dict=True, return_assistant_tokens_mask=True)),
    })
json.dump([transformers.__version__, found], sys.stdout)
"""


def test_transformers_5_and_4_57_give_the_ids_of_tokenizer_json(train):
    pythons = {"4.57.": transformers4_python(), "5.": sys.executable}
    rows = [{"text": text, "group": str(at % 2)} for at, text in enumerate(SMALL[:15])]
    folders = [str(train(rows, **{"vocab_size": 700} | keys).path) for keys in DESIGNS.values()]
    request, seen = json.dumps([folders, PROBES]), []
    for wanted, python in pythons.items():
        done = subprocess.run(
            [python, "-c", _DESCRIBE], input=request, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        version, found = json.loads(done.stdout)
        assert version.startswith(wanted)
        seen.append(found)
    for name, folder, old, new in zip(DESIGNS, folders, *seen, strict=True):
        assert old == new, name
        assert old["size"] == (manifest(folder)["vocab_size"] if name in BASELINES else 700)
        assert old["encoded"]["input_ids"] == [
            each.ids for each in backend(folder).encode_batch(PROBES)
        ]
        assert ("token_type_ids" in old["encoded"]) == (name == "bert")


def test_the_folder_has_its_files_and_no_corpus_text(train):
    secret = "the quick zebra vexed nobody"
    result = train([secret] * 3, vocab_size=262)
    assert sorted(path.name for path in result.path.iterdir()) == [
        *("README.md", "chat_template.jinja", "config.yaml", "manifest.json"),
        *("tokenizer.json", "tokenizer_config.json", "vocab.tsv"),
    ]
    assert not [path for path in result.path.iterdir() if "zebra" in path.read_text()]
    assert manifest(result)["format_version"] == 1
    assert manifest(result)["groups"]["all"]["measured"] == {
        "bytes": 28,
        "tokens": len(result.tokenizer.encode(secret)),
        "unknown_tokens": 0,
    }


def test_truncation_happens_only_when_asked_for(train):
    tokenizer = train(SMALL[:3], vocab_size=300, model_max_length=4).tokenizer
    assert len(tokenizer.encode("a b c d e f g h")) > 4
    assert len(tokenizer.encode("a b c d e f g h", truncation=True)) == 4


def _edit(name, change):
    def spoil(folder):
        contents = json.loads((folder / name).read_text())
        (folder / name).write_text(json.dumps(contents | change))

    return spoil


_TRUNCATION = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
FAULTS = {
    "reload": _edit("tokenizer.json", {"truncation": _TRUNCATION}),
    "size": _edit("tokenizer_config.json", {"mask_token": "<typo>"}),
    "special tokens": _edit("tokenizer_config.json", {"eos_token": "<|pad|>"}),
    "ids": _edit("tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer"}),
    "round trip": _edit("tokenizer.json", {"normalizer": {"type": "NFC"}}),
    "template": lambda folder: (folder / "chat_template.jinja").write_text("x"),
}


@pytest.mark.parametrize("check", FAULTS)
def test_a_folder_that_fails_a_check_never_replaces_the_old_one(train, monkeypatch, check):
    old = train(SMALL[:3], vocab_size=300)
    before = file_bytes(old)

    def spoilt(folder, *arguments):
        write_tokenizer(folder, *arguments)
        FAULTS[check](folder)

    monkeypatch.setattr("tokenloom.folder.writer.write_tokenizer", spoilt)
    with pytest.raises(UserError, match=f"failed its {check} check"):
        train(SMALL[:20], vocab_size=900, out=old.path, overwrite=True)
    assert file_bytes(old) == before
    assert [path.name for path in old.path.parent.iterdir()] == ["tokenizer"]


def test_users_text_stays_text_in_the_card(train):
    nasty = ["<img src=x>", "a|b", "`c``", "[d](e) # f", " **g** "]
    rows = [{"text": "some text", "lang": name} for name in nasty]
    specials = {"extra": nasty[1:], "pad": nasty[0], "eos": nasty[0]}
    result = train(rows, corpus={"group_by": "lang"}, specials=specials)
    card = (result.path / "README.md").read_text().split("---\n", 2)[2]
    inline = [c for token in MarkdownIt().enable("table").parse(card) for c in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    shown = [child.content for child in inline if child.type == "code_inline"]
    assert all(shown.count(text) == 2 for text in nasty)
    assert AutoTokenizer.from_pretrained(result.path).pad_token == nasty[0]


@pytest.mark.parametrize(
    ("keys", "runtime"),
    [
        ({"model": "pathpiece"}, "transformers.js"),
        ({"model": "sage"}, "tokenizers 1.0"),
        ({"recipe": "llama2"}, "tokenizers 1.0"),
    ],
)
def test_the_summary_and_the_card_name_a_runtime_that_can_t_follow(train, caplog, keys, runtime):
    result = train(SMALL[:5], vocab_size=600, **keys)
    assert runtime in caplog.text
    assert runtime in file_bytes(result, "README.md").decode()
