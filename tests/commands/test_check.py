import json
import re

import pytest
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import tokenloom
from support.broken import TEMPLATE, Draft, added
from support.hub import LoopbackHub
from support.runs import assert_user_error, manifest, real_cli
from support.texts import SMALL, write_jsonl
from tokenloom.cli import main
from tokenloom.config.groups import choices
from tokenloom.measure.checks.examine import examine

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def check(data=None, **keys):
    return tokenloom.check(data, **keys)


def named(result, name):
    return next(finding for finding in result.findings if finding.name == name)


@pytest.fixture
def sound(tmp_path):
    return Draft().write(tmp_path / "sound")


DESIGNS = [
    {},
    *({"recipe": recipe} for recipe in choices("recipe")),
    {"model": "unigram", "chat": "none"},
    {"model": "wordpiece"},
    {"normalizer": {"steps": ["lowercase"]}, "specials": {"extra": ["<|système|>"]}},
    {"model": {"name": "bpe", "alphabet": "chars", "byte_fallback": False}},
]


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_our_own_exports_have_no_error(train, design):
    folder = train(SMALL[::3], vocab_size=900, allow_smaller=True, **design).path
    result = check(tokenizer=folder, json=True)
    assert result.ok, result.findings
    assert design or not result.findings
    assert json.loads(repr(result))["fingerprint"] == manifest(folder)["fingerprint"]


def test_an_export_inherits_a_bases_faults_as_warnings(train, tmp_path):
    draft = Draft()
    draft.config |= {
        "pad_token": "<|eos|>",
        "chat_template": re.sub(r"{% \w*generation %}", "", TEMPLATE),
    }
    base = draft.write(tmp_path)
    folder = train(SMALL[::3], base=base, vocab_size=400).path
    ours, theirs = (
        [(f.name, f.severity) for f in examine(str(n)).findings] for n in (folder, base)
    )
    assert ours == theirs == [("pad-is-eos", "warning"), ("empty-assistant-mask", "warning")]


def test_smollm2_instruct_has_an_empty_mask_and_its_bases_tokenizer():
    result = check(tokenizer=INSTRUCT, against="HuggingFaceTB/SmolLM2-135M")
    assert [(f.severity, f.name) for f in result.findings] == [
        ("error", "loader-mismatch"),
        ("warning", "missing-bytes"),
        ("warning", "pad-is-eos"),
        ("warning", "empty-assistant-mask"),
        ("note", "boilerplate-tokens"),
    ]
    assert result.comparison.verdict == "equivalent"
    assert "Only A has a chat template." in result.comparison.differences


def test_json_is_all_that_is_printed_and_an_error_exits_with_1(tmp_path, sound):
    draft = Draft().learn("ox")
    draft.spec["truncation"] = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}
    draft.vocab["far"] = 300  # at a hole, the library prints a warning on standard output
    files = {name: json.dumps(content).encode() for name, content in draft.files.items()}
    with LoopbackHub() as hub:
        hub.add_model("acme/model", files | {"model.safetensors": b"large"})
        keys = ["tokenizer=acme/model", f"against={sound}", "json=true"]
        narrow = {"FORCE_COLOR": "1", "COLUMNS": "30"}
        process = real_cli("check", *keys, env=hub.environment(tmp_path) | narrow)
        assert hub.downloads("tokenizer.json") and not hub.downloads(".safetensors")
    assert process.returncode == 1, process.stderr
    report = json.loads(process.stdout)
    assert (report["version"], report["ok"]) == (1, False)
    assert [(f["name"], f["tokens"]) for f in report["findings"]] == [
        ("saved-truncation", []),
        ("id-gaps", []),
        ("unreachable-tokens", [{"id": 300, "text": "far"}]),
    ]
    assert (report["comparison"]["verdict"], report["comparison"]["extension"]) == (
        "extension",
        "a",
    )


def test_a_warning_exits_with_0_and_no_token_steers_the_terminal(tmp_path, capsys):
    draft = Draft()
    draft.added.append(added("\x1b[2J[red]\u202e", 267))
    draft.config |= {"pad_token": "\x1b[2J[red]\u202e", "eos_token": "\x1b[2J[red]\u202e"}
    assert main(["check", f"tokenizer={draft.write(tmp_path)}"]) == 0
    assert r'both "\x1b[2J[red]\u202e" (267)' in capsys.readouterr().out


def test_loaded_tokenizers_are_checked_and_left_as_they_were(sound):
    loaded = AutoTokenizer.from_pretrained(sound, chat_template=TEMPLATE + "<|more|>")
    loaded("the cat", truncation=True, max_length=1)
    result = check(tokenizer=loaded, against=Tokenizer.from_file(f"{sound}/tokenizer.json"))
    assert [f.name for f in result.findings] == ["saved-truncation", "split-template-markers"]
    assert result.comparison.verdict == "equivalent"
    assert loaded.backend_tokenizer.truncation["max_length"] == 1


def test_a_corpus_shows_the_tokens_that_never_occur(sound, tmp_path):
    file = write_jsonl(tmp_path / "corpus.jsonl", ["the cat", "at the"])
    for result in (
        check(["the cat", "at the"], tokenizer=sound),
        check(tokenizer=sound, corpus={"path": str(file)}),
    ):
        assert [token.text for token in named(result, "unseen-tokens").tokens] == ["th", "cat"]


def test_what_an_error_rules_out_is_named(tmp_path, sound):
    draft = Draft()
    draft.spec["decoder"] = {"type": "Guess"}
    result = check(["the cat"], tokenizer=draft.write(tmp_path / "a"), against=sound)
    assert not result.ok
    assert "Skipped because of these errors: corpus, against." in repr(result)


@pytest.mark.parametrize(
    ("files", "mention"),
    [
        ({}, "holds no vocabulary"),
        ({"config.json": b'{"model_type": "gpt2"}'}, "holds no vocabulary"),
        (
            {"config.json": b'{"model_type": "bert"}', "tokenizer_config.json": b"{}"},
            "no vocabulary",
        ),
        ({"tokenizer.json": b"<html>"}, "Can't load a tokenizer"),
        ({"tokenizer.json": b"[1, 2]"}, "Can't load a tokenizer"),
        ({"tokenizer.model": b"\n\x0e\n\x05<unk>"}, "SentencePiece model that is cut short"),
        ({"spiece.model": b"\n\x0e", "config.json": b'{"model_type": "t5"}'}, "SentencePiece"),
    ],
)
def test_what_is_no_tokenizer_is_refused(files, mention, tmp_path, sound):
    draft = Draft()
    draft.files = files
    folder = draft.write(tmp_path / "a")
    for keys in ({"tokenizer": folder}, {"tokenizer": sound, "against": folder}):
        with pytest.raises(tokenloom.UserError, match=mention) as raised:
            check(**keys)
        assert len(str(raised.value).splitlines()) <= 2


def test_an_empty_corpus_is_refused(sound, tmp_path):
    (tmp_path / "none.txt").touch()
    for file in (tmp_path / "none.txt", write_jsonl(tmp_path / "blank.jsonl", ["", ""])):
        with pytest.raises(tokenloom.UserError, match=r"empty|no text"):
            check(tokenizer=sound, corpus={"path": str(file)})
    with pytest.raises(tokenloom.UserError, match=r"corpus\.path"):
        check(tokenizer=sound, corpus={"column": "body"})


def test_an_unknown_hub_id_is_refused(tmp_path):
    with LoopbackHub() as hub:
        process = real_cli(
            "check", "tokenizer=acme/none", "json=true", env=hub.environment(tmp_path)
        )
    assert_user_error(process, "acme/none", "Hub id")
    assert not process.stdout


def test_a_renamed_reserved_slot_keeps_the_ids(train, tmp_path):
    base, specials = (
        train(SMALL[:3], specials={"reserved": 1}),
        {"rename": {"<|reserved_0|>": "<a>"}},
    )
    renamed = tokenloom.extend(base=base, specials=specials, weights=False, out=tmp_path / "new")
    assert "ids kept" in repr(check(tokenizer=renamed, against=base))
    report = json.loads(repr(check(tokenizer=renamed, against=base, json=True)))
    assert report["comparison"]["verdict"] == "incompatible"
