"""What the three commands share: the folder, the summary and the errors."""

import json
import shutil
import subprocess
import sys

import pytest
from transformers import AutoTokenizer

from support.models import load_model
from support.runs import backend, file_bytes, manifest, transformers4_python
from support.texts import SMALL, write_jsonl
from tokenloom import UserError
from tokenloom.cli import main
from tokenloom.tokenizer.probes import AWKWARD_TEXTS

RUSSIAN = SMALL[-20:]
_DESCRIBE = """
import json, sys, transformers
folders, probes = json.load(sys.stdin)
loaded = map(transformers.AutoTokenizer.from_pretrained, folders)
rows = [[len(t), dict(t(probes)), t.eos_token, t.pad_token, t.chat_template] for t in loaded]
print(json.dumps(rows))
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def with_settings(folder, copy, **settings):
    shutil.copytree(folder, copy)
    stored = json.loads(file_bytes(copy, "tokenizer_config.json"))
    (copy / "tokenizer_config.json").write_text(json.dumps(stored | settings))
    return copy


@pytest.fixture(scope="module")
def extended(adapt, small_model, tmp_path_factory):
    inputs = tmp_path_factory.mktemp("inputs")
    (inputs / "words.txt").write_text("tokenloom\n")
    keys = {"corpus": write_jsonl(inputs / "ru.jsonl", RUSSIAN), "words": inputs / "words.txt"}
    result = adapt("extend", base=small_model("llama"), new_tokens=50, chat="chatml", **keys)
    (inputs / "words.txt").unlink()
    return result


def test_the_folder_and_its_manifest(extended, small_model):
    assert sorted(contents(extended.path)) == [
        *("README.md", "chat_template.jinja", "config.json", "config.yaml"),
        *("generation_config.json", "manifest.json", "model.safetensors"),
        *("tokenizer.json", "tokenizer_config.json"),
    ]
    stored, size = manifest(extended), len(extended.tokenizer)
    assert (stored["format"], stored["base"]) == ("tokenloom-model", str(small_model("llama")))
    assert stored["new_ids"] == list(range(320, size))
    assert len(extended.tokenizer.tokenize(" tokenloom")) == 1
    counted = [load_model(f).num_parameters() for f in (small_model("llama"), extended.path)]
    assert [stored["weights"][f"parameters_{when}"] for when in ("before", "after")] == counted
    described = file_bytes(extended, "README.md") + file_bytes(extended, "manifest.json")
    assert RUSSIAN[0][:30].encode() not in described
    assert str(small_model("llama")).encode() not in file_bytes(extended, "README.md")


def test_the_summary_has_both_figures_and_says_that_rows_need_training(extended, small_model):
    counts = [
        sum(len(backend(folder).encode(text)) for text in RUSSIAN)
        for folder in (small_model("llama"), extended)
    ]
    shown = extended._repr_mimebundle_()
    line = next(line for line in shown["text/plain"].splitlines() if "tokens of training" in line)
    assert line.split()[-3:-1] == [f"{count:,}" for count in counts]
    assert "parameters" in shown["text/html"]
    assert "need training before the model is as good as it was" in " ".join(
        shown["text/plain"].split()
    )


def test_a_term_starts_from_the_base_s_pieces_also_where_it_is_joined_from_new_ones(
    adapt, small_model
):
    base, word = small_model("llama"), " " + max(RUSSIAN[0].split(), key=len).rstrip("。")
    result = adapt("extend", RUSSIAN, base=base, new_tokens=50, words=[word.strip()])
    (index,) = result.tokenizer(word).input_ids
    rows = load_model(result.path).get_input_embeddings().weight
    assert index >= 370 and rows[index].allclose(
        rows[backend(base).encode(word).ids].mean(0), atol=1e-7
    )


def test_the_stored_config_repeats_the_run(adapt, extended):
    again = adapt("extend", config=extended.path / "config.yaml")
    first, second = contents(extended.path), contents(again.path)
    assert [name for name in first if first[name] != second[name]] == ["manifest.json"]


def test_an_output_is_a_base_and_is_never_changed(adapt, extended, tmp_path):
    before = contents(extended.path)
    (tmp_path / "link").symlink_to(extended.path)
    for out in (extended.path, extended.path / "inner", tmp_path / "link"):
        with pytest.raises(UserError, match="never changed"):
            adapt("prune", RUSSIAN, base=extended, vocab_size=340, out=out, overwrite=True)
    result = adapt("prune", RUSSIAN, base=extended, vocab_size=340)
    assert result.tokenizer.chat_template == extended.tokenizer.chat_template
    assert (
        load_model(result.path).generation_config.eos_token_id[0] == result.tokenizer.eos_token_id
    )
    assert contents(extended.path) == before


def test_settings_that_still_matter_are_kept_and_stale_ones_are_not(adapt, small, tmp_path):
    kept = {
        "processor_class": "LlavaProcessor",
        "padding_side": "left",
        "truncation_side": "left",
        "model_max_length": 99,
        "clean_up_tokenization_spaces": True,
        "extra_special_tokens": {"boi_token": "<|endoftext|>"},
    }
    base = with_settings(small("bytes"), tmp_path / "base", vocab_size=900, **kept)
    (base / "tokenizer.model").write_bytes(b"old")
    (base / "additional_chat_templates").mkdir()
    for name in ("chat_template.jinja", "additional_chat_templates/rag.jinja"):
        (base / name).write_text(f"{name}{{{{ messages }}}}")
    result = adapt("prune", RUSSIAN, base=base, vocab_size=500, weights=False)
    stored = json.loads(file_bytes(result, "tokenizer_config.json"))
    assert {key: stored[key] for key in kept} == kept and "vocab_size" not in stored
    assert result.tokenizer.chat_template.keys() == {"default", "rag"}
    assert not (result.path / "tokenizer.model").exists()


def test_transformers_4_57_reads_the_folders_alike(adapt, extended, small, tmp_path):
    python, spaced = transformers4_python(), backend(small("bytes"))
    from tokenizers.pre_tokenizers import ByteLevel

    spaced.pre_tokenizer = ByteLevel(add_prefix_space=True)
    results = [
        extended,
        adapt("extend", base=spaced, specials={"pad": "<|ñ|>"}, weights=False),
        adapt("prune", RUSSIAN, base=small("wordpiece"), vocab_size=500, weights=False),
        adapt("transplant", base=extended, tokenizer=small("unigram")),
    ]
    probes = [*AWKWARD_TEXTS, "the<|ñ|>", RUSSIAN[0]]
    request = json.dumps([[str(result.path) for result in results], probes])
    done = subprocess.run([python, "-c", _DESCRIBE], input=request, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for result, theirs in zip(results, json.loads(done.stdout), strict=True):
        t = result.tokenizer
        assert theirs == [len(t), dict(t(probes)), t.eos_token, t.pad_token, t.chat_template]


def test_a_model_type_that_ignored_the_base_s_pipeline_is_warned_of(adapt, small_model):
    base = small_model("qwen2")
    result = adapt("extend", RUSSIAN, base=base, new_tokens=5)
    assert "So does this folder's" in "".join(manifest(result)["notes"])
    assert len(result.tokenizer) == len(AutoTokenizer.from_pretrained(base)) + 5


def test_a_capped_split_is_named_before_counting(adapt, small, tmp_path, monkeypatch, capsys):
    def stop(*arguments, **keys):
        raise UserError("counting")

    monkeypatch.setattr("tokenloom.commands.adaptation.obtain_counts", stop)
    corpus = write_jsonl(tmp_path / "hi.jsonl", ["किताब पानी हिन्दी"] * 20)
    with pytest.raises(UserError, match="counting"):
        adapt("extend", base=small("bytes"), corpus=corpus, new_tokens=5, weights=False)
    assert "repair_split=true" in capsys.readouterr().err


def test_the_command_line_needs_no_torch_for_a_tokenizer_alone(small, tmp_path):
    program = (
        "import sys; sys.modules['torch'] = None; from tokenloom.cli import main; sys.exit(main())"
    )
    keys = [f"base={small('bytes')}", "weights=false", "specials.rename={<|endoftext|>:<é.d>}"]
    command = [sys.executable, "-c", program, "extend", *keys, "out=new"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "AutoTokenizer.from_pretrained('new')" in done.stdout
    assert backend(tmp_path / "new").get_vocab()["<é.d>"] < 900


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ("extend", "change nothing"),
        ("extend corpus.path=CORPUS", "new_tokens"),
        ("extend words=[the]", "change nothing"),
        ("extend new_tokens=5", "no default"),
        ("extend new_tokens=90000 corpus.path=CORPUS", "supplies only"),
        ("extend scripts=[Cyrillic] chat=chatml", "Set new_tokens"),
        ("extend chat=chatml tune.steps=1", "Tuning needs text"),
        ("extend chat=chatml pad_to_multiple_of=8", "weights=false"),
        ("extend chat=chatml corpus.column=body", "corpus.path"),
        ("extend chat=chatml weights=true", "weights=false"),
        ("extend chat=chatml base=REMOTE", "remote code"),
        ("prune vocab_size=500", "no default"),
        ("prune vocab_size=900 corpus.path=CORPUS", "drops nothing"),
        ("prune vocab_size=500 corpus.path=CORPUS keep=absent.txt", "keep=absent.txt"),
        ("transplant tokenizer=BASE", "change nothing"),
        ("transplant tokenizer=REMOTE", "remote code"),
    ],
)
def test_mistakes_get_two_lines_at_most_and_leave_nothing(
    small, tmp_path, capsys, arguments, mention
):
    remote = with_settings(
        small("bytes"), tmp_path / "remote", auto_map={"AutoTokenizer": ["t.T", None]}
    )
    (remote / "t.py").write_text("raise SystemExit('remote code ran')")
    paths = {
        "CORPUS": write_jsonl(tmp_path / "ru.jsonl", RUSSIAN),
        "REMOTE": remote,
        "BASE": small("bytes"),
    }
    command, *keys = arguments.split()
    keys = ["base=BASE", "weights=false", *keys, f"out={tmp_path / 'runs/out'}"]
    keys = [
        f"{key}={paths.get(value, value)}" for key, value in (each.split("=", 1) for each in keys)
    ]
    assert main([command, *keys]) == 2
    error = capsys.readouterr().err
    assert mention in error and len(error.splitlines()) <= 2, error
    assert not (tmp_path / "runs").exists()
