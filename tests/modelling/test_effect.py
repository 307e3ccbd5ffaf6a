"""What the commands say of the model, held against plain transformers."""

import json
import math
import re
import shutil
from functools import cache

import pytest
import torch
from huggingface_hub import metadata_load
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

import tokenloom
from support.models import load_model, save_model
from support.runs import cli, manifest, summary
from support.texts import invented, write_jsonl
from tokenloom import UserError
from tokenloom.modelling.stock_text import sentences_with

# Each is one sentence, and so one passage. Only the Russian ones get new tokens.
RUSSIAN = [text[:60].strip() for text in invented("ru", 30)]
MORE_RUSSIAN = [text[:60].strip() for text in invented("ru", 300, seed=2)]
ENGLISH = [text[:60].strip() for text in invented("en", 2)]
LIVELY = {"initializer_range": 0.3}
KINDS = {
    "causal": ("llama", LIVELY),
    "seq2seq": ("t5", {}),
    "embedder": ("bert", LIVELY | {"head": "BertModel"}),
    "classifier": ("bert", LIVELY | {"head": "BertForSequenceClassification", "num_labels": 9}),
    "reranker": ("bert", LIVELY | {"head": "BertForSequenceClassification", "num_labels": 1}),
    "tagger": ("roberta", LIVELY | {"head": "RobertaForTokenClassification", "num_labels": 5}),
    "decoder classifier": ("llama", LIVELY | {"head": "LlamaForSequenceClassification"}),
}


def edit_weights(folder, ending, edit):
    tensors = load_file(folder / "model.safetensors")
    edited = {name: edit(t) if name.endswith(ending) else t.clone() for name, t in tensors.items()}
    save_file(edited, folder / "model.safetensors", {"format": "pt"})


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """From a kind of model to its base, and to that with 20 more tokens."""

    @cache
    def folders(kind):
        root, (family, options) = tmp_path_factory.mktemp("effect"), KINDS[kind]
        base = save_model(root / "base", family, **options)
        # In a random model, a shift of position is a change that no row can make up for.
        edit_weights(base, "position_embeddings.weight", torch.zeros_like)
        keys = {"base": base, "new_tokens": 20, "scripts": ["Cyrillic"], "out": root / "new"}
        return base, tokenloom.extend(RUSSIAN + ENGLISH, **keys)

    return folders


@torch.no_grad()
def outputs(folder, texts, start=()):
    model, tokenizer = load_model(folder), AutoTokenizer.from_pretrained(folder)
    batches = [torch.tensor([[*start, *tokenizer(text).input_ids]]) for text in texts]
    return [model(ids, **({"labels": ids} if start else {})) for ids in batches], batches


def states_of_new_tokens(extended):
    """Gives a folder's state for the text of each new token that is whole letters."""
    texts = AutoTokenizer.from_pretrained(extended).batch_decode([[i] for i in range(320, 340)])

    @torch.no_grad()
    def states(folder):
        model, tokenizer = load_model(folder), AutoTokenizer.from_pretrained(folder)
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
        batches = [tokenizer(f".{t}.", return_tensors="pt") for t in texts if t.strip().isalpha()]
        found = [encoder(each.input_ids).last_hidden_state[0, 1:-1] for each in batches]
        is_tagger = "TokenClassification" in type(model).__name__
        return torch.stack([each[0] if is_tagger else each.mean(0) for each in found])

    return states


def test_bits_per_byte_are_those_of_plain_transformers(extended):
    base, new = extended("causal")
    texts, bits = RUSSIAN + ENGLISH, []
    for folder in (base, new.path):
        results = zip(*outputs(folder, texts, start=[0]), strict=True)
        bits.append([each.loss.item() * (ids.shape[1] - 1) / math.log(2) for each, ids in results])
    sizes, effect = [len(text.encode()) for text in texts], manifest(new)["effect"]

    def mean(side, end):
        return pytest.approx(sum(bits[side][:end]) / sum(sizes[:end]), rel=1e-4)

    assert (effect["measure"], effect["text"]) == ("bits_per_byte", "training")
    assert (effect["before"], effect["after"]) == (mean(0, 32), mean(1, 32))
    assert (effect["changed"]["before"], effect["changed"]["after"]) == (mean(0, 30), mean(1, 30))
    assert effect["changed_documents"] == pytest.approx(30 / 32)
    worst = max(range(32), key=lambda at: (bits[1][at] - bits[0][at]) / sizes[at])
    assert effect["worst"] == pytest.approx(bits[1][worst] / sizes[worst], rel=1e-4)


def test_cosines_are_those_of_plain_transformers_and_check_gives_the_same(extended, tmp_path):
    base, new = extended("embedder")
    texts = RUSSIAN + ENGLISH
    before, after = (
        torch.cat([each.last_hidden_state.mean(1) for each in outputs(folder, texts)[0]])
        for folder in (base, new.path)
    )
    cosines, effect = torch.cosine_similarity(before, after), manifest(new)["effect"]
    assert (effect["measure"], effect["before"]) == ("cosine", 1)
    found = effect["after"], effect["changed"]["after"], effect["worst"]
    expected = torch.stack([cosines.mean(), cosines[:30].mean(), cosines.min()]).tolist()
    assert list(found) == pytest.approx(expected, abs=1e-5)

    corpus = write_jsonl(tmp_path / "texts.jsonl", texts)
    keys = [f"tokenizer={new}", f"against={base}", "weights=true", f"corpus.path={corpus}"]
    checked = json.loads(cli("check", *keys, "json=true").stdout)["effect"]
    assert checked["text"] == "corpus"
    assert checked["changed"] == pytest.approx(effect["changed"], abs=1e-5)
    assert f"mean cosine of {found[1]:.4f}" in " ".join(cli("check", *keys).stdout.split())


def test_the_share_of_changed_predictions_is_that_of_plain_transformers_and_is_shown(extended):
    base, new = extended("decoder classifier")
    before, after = (
        torch.cat([each.logits.softmax(-1) for each in outputs(folder, RUSSIAN)[0]])
        for folder in (base, new.path)
    )
    flipped = (before.argmax(1) != after.argmax(1)).float().mean().item()
    changed = manifest(new)["effect"]["changed"]
    assert flipped and changed["after"] == pytest.approx(1 - flipped, abs=1e-5)
    moved = (before - after)[:, 0].abs().mean().item()
    assert changed["probability_change"] == pytest.approx(moved, abs=1e-5)
    for shown in (summary(new), (new.path / "README.md").read_text("utf-8")):
        assert f"clearly worse. Where ids changed, {flipped:.1%} of its predictions" in shown
        assert "tokenloom tune base=" in shown


def test_words_are_measured_without_a_corpus_and_measure_false_turns_that_off(extended, tmp_path):
    keys = {"base": extended("tagger")[0], "words": ["Zurich", "superb"]}
    result = tokenloom.extend(out=tmp_path / "measured", **keys)
    effect = manifest(result)["effect"]
    assert effect["text"] == "built-in" and effect["changed"]["passages"] >= 16
    assert effect["changed"]["after"] < 1 and "of its predictions changed" in summary(result)
    unmeasured = manifest(tokenloom.extend(out=tmp_path / "not", measure=False, **keys))
    assert unmeasured["effect"] is None and "Measuring the model" not in unmeasured["seconds"]


def test_tune_and_check_measure_the_words_that_their_text_lacks(extended, tmp_path):
    base = extended("tagger")[0]
    new = tokenloom.extend(base=base, words=["Zurich"], out=tmp_path / "new")
    tuned = tokenloom.tune(RUSSIAN, base=new, tune={"steps": 1}, out=tmp_path / "tuned")
    assert manifest(tuned)["effect"]["changed"]["probability_change"] > 0
    keys = {"tokenizer": new, "against": base, "weights": True}
    assert "the new terms were put into sentences" in summary(tokenloom.check(**keys))
    assert "No ids changed" in summary(tokenloom.check(RUSSIAN, **keys))


@pytest.mark.parametrize("kind", ["causal", "seq2seq"])
def test_text_that_becomes_unknown_is_no_gain(extended, tmp_path, kind):
    latin = tokenloom.train(ENGLISH, recipe="bert", vocab_size=80, out=tmp_path / "latin")
    keys = {"base": extended(kind)[0], "tokenizer": latin, "out": tmp_path / "new"}
    assert manifest(tokenloom.transplant(RUSSIAN, **keys))["effect"]["after"] > 7


def test_a_model_too_large_for_memory_is_adapted_with_a_note_but_not_tuned(
    extended, tmp_path, monkeypatch
):
    monkeypatch.setattr("tokenloom.modelling.frozen.machine_memory", lambda: 0)
    keys = {"base": extended("causal")[0], "words": ["Zurich"]}
    result = tokenloom.extend(out=tmp_path / "new", **keys)
    assert manifest(result)["effect"] is None
    assert re.search("not measured, because it needs .* of memory", summary(result))
    monkeypatch.setattr("tokenloom.commands.adaptation.obtain_counts", None)  # before any work
    with pytest.raises(UserError, match=r"can't be tuned.* of memory"):
        tokenloom.extend(RUSSIAN, out=tmp_path / "tuned", tune={"steps": 1}, **keys)


def test_check_sees_other_weights_under_the_same_ids_and_names_models_of_two_kinds(
    extended, tmp_path
):
    base = extended("embedder")[0]
    other = shutil.copytree(base, tmp_path / "other")
    edit_weights(other, "embeddings.LayerNorm.weight", torch.neg)
    keys = [f"against={base}", "weights=true", "json=true"]
    effect = json.loads(cli("check", f"tokenizer={other}", *keys).stdout)["effect"]
    assert effect["changed"] is None and effect["after"] < 0.9
    unlike = json.loads(cli("check", f"tokenizer={extended('tagger')[0]}", *keys).stdout)
    assert unlike["effect"] is None and "different kinds" in unlike["notes"][0]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_is_tuned_later_and_only_in_its_new_rows(
    extended, kind, tmp_path, monkeypatch
):
    # A random model's predictions are too erratic to judge rows by, so its states do.
    monkeypatch.setattr("tokenloom.modelling.tuning.NOISE", math.inf)
    base, new = extended(kind)
    tuned = tokenloom.tune(
        MORE_RUSSIAN, base=new, tune={"steps": 15}, threads=1, out=tmp_path / "t"
    )
    stored = manifest(tuned)
    if kind == "causal":
        assert stored["effect"]["after"] < stored["effect_before_tuning"]["after"]
    else:
        wanted, first, last = map(states_of_new_tokens(new.path), (base, new.path, tuned.path))
        assert (last - wanted).norm() < (first - wanted).norm()
    assert (stored["new_ids"], stored["new_rows"]["untuned_ids"]) == (list(range(320, 340)), [])
    before, after = (load_file(each.path / "model.safetensors") for each in (new, tuned))
    for name, tensor in after.items():
        rows = (tensor != before[name]).reshape(len(tensor), -1).any(1).nonzero().flatten()
        assert rows.tolist() == (stored["new_ids"] if name in stored["weights"]["tensors"] else [])


def test_a_real_sentence_transformer_gets_closer_to_its_base_and_a_full_card(tmp_path, shared_data):
    from sentence_transformers import SentenceTransformer

    name, terms = "sentence-transformers/all-MiniLM-L6-v2", ["Regierung", "Unternehmen", "Menschen"]
    german = (shared_data / "parallel/dev/de.txt").read_text("utf-8").splitlines()[:80]
    tune = {"steps": 8, "batch_tokens": 128}
    tuned = tokenloom.extend(german, base=name, words=terms, tune=tune, out=tmp_path / "de")

    texts, effect = sentences_with(terms), manifest(tuned)["effect"]["changed"]
    before, after = (
        SentenceTransformer(each, device="cpu").encode(texts) for each in (name, str(tuned))
    )
    cosine = (before * after).sum(1).mean()
    assert cosine == pytest.approx(effect["after"], abs=0.01)
    assert cosine > manifest(tuned)["effect_before_tuning"]["changed"]["after"] + 0.01
    assert metadata_load(tuned.path / "README.md") == {
        "base_model": name,
        "language": ["en"],
        "library_name": "sentence-transformers",
        "license": "apache-2.0",
        "pipeline_tag": "sentence-similarity",
        "tags": ["tokenizer", "tokenloom", "sentence-transformers"],
    }
