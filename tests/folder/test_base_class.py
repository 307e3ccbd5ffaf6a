"""A base keeps its class, its options and its behaviour, as `AutoTokenizer` shows them."""

import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, LlamaTokenizer, NllbTokenizer, PreTrainedTokenizerFast

import tokenloom
from support.runs import manifest
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS

FIRST, SECOND = "The old man rows out at six, as ever.", "Is the harbour calm?"
WORDS = ["the", "old", "man"]
CORPUS = [f"{FIRST} {SECOND}", FIRST, SECOND, " ".join(WORDS), *WORDS, "a zebra took milk to Liz"]
PREFIX_SPACE = {"add_prefix_space": True}
# Each base, with options to load it with.
BASES = {
    "openai-community/gpt2": PREFIX_SPACE,
    "HuggingFaceTB/SmolLM2-135M": {"padding_side": "left"},
    "google-bert/bert-base-uncased": {"do_lower_case": False},
    "FacebookAI/roberta-base": PREFIX_SPACE,
    "facebook/bart-large-cnn": PREFIX_SPACE | {"trim_offsets": False},
    "FacebookAI/xlm-roberta-base": {"padding_side": "left"},
    "google-t5/t5-small": {"padding_side": "left"},
    "openai/whisper-tiny": {"language": "de", "task": "transcribe"},
    "nllb": {"src_lang": "deu_Latn", "tgt_lang": "fra_Latn"},
    "llama2": {"add_eos_token": True, "legacy": True},
}


def _learned(specials):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    spare = "quick brown foxes jump over lazy dogs while vexed wizards pack my box with jugs"
    trainer = trainers.BpeTrainer(special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator([*CORPUS, spare], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    nllb = NllbTokenizer(**_learned(["<s>", "<pad>", "</s>", "<unk>"]))
    # As in the published file, whose post-processor the class replaces.
    nllb.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "$A </s> <unk>", "$A $B </s> <unk>", [("</s>", 2), ("<unk>", 3)]
    )
    nllb.save_pretrained(folder / "nllb")
    llama = LlamaTokenizer(**_learned(["<unk>", "<s>", "</s>", *FALLBACK_TOKENS]))
    llama.add_bos_token = True
    llama.save_pretrained(folder / "llama2")
    return folder


def behaviour(tokenizer, new_id=lambda index: index):
    def mapped(encoding):
        ids = list(map(new_id, encoding["input_ids"]))
        return {**encoding, "input_ids": ids, "words": encoding.word_ids()}

    offsets = {"return_offsets_mapping": True, "return_special_tokens_mask": True}
    return {
        "roles": tokenizer.special_tokens_map,
        "specials": tokenizer.all_special_tokens,
        "special ids": list(map(new_id, tokenizer.all_special_ids)),
        "limit": (tokenizer.model_max_length, tokenizer.padding_side, tokenizer.truncation_side),
        "single": mapped(tokenizer(FIRST, **offsets)),
        "pair": mapped(tokenizer(FIRST, SECOND, **offsets)),
        "words": mapped(tokenizer(WORDS, is_split_into_words=True, **offsets)),
        "target": list(map(new_id, tokenizer(text_target=SECOND)["input_ids"])),
        "decoded": tokenizer.decode(tokenizer(FIRST)["input_ids"], skip_special_tokens=True),
    }


@pytest.mark.parametrize("name", BASES)
def test_a_base_keeps_all_that_it_was(name, generated, tmp_path):
    base = name if "/" in name else str(generated / name)
    old = [AutoTokenizer.from_pretrained(base, **options) for options in ({}, BASES[name])]
    keys = {"base": base, "weights": False}
    extended = tokenloom.extend(words=["tokenloom"], out=tmp_path / "more", **keys)
    # Unigram has only its scores to go by, and keeps every single character.
    size = len(old[0]) - (10 if "/" not in name else len(old[0]) // 2)
    pruned = tokenloom.prune(CORPUS, vocab_size=size, out=tmp_path / "fewer", **keys)
    id_map = json.loads((pruned.path / "id_map.json").read_text())["old_to_new"]

    for result, new_id in ((extended, int), (pruned, id_map.__getitem__)):
        for before, options in zip(old, ({}, BASES[name]), strict=True):
            after = AutoTokenizer.from_pretrained(result.path, **options)
            assert behaviour(after) == behaviour(before, new_id)
        notes = " ".join(manifest(result.path)["notes"])
        if "SmolLM2" in name:  # its class drops the split at digits
            assert type(after) is PreTrainedTokenizerFast
            assert "GPT2Tokenizer" in notes and "add_prefix_space" in notes
        else:
            assert type(after) is type(before) and "class" not in notes
        if "whisper" in name:
            assert after.tokenize("", add_special_tokens=True)[1:3] == ["<|de|>", "<|transcribe|>"]
            assert after.normalize("the colour") == "the color"
    assert (
        len(extended.tokenizer.tokenize(" tokenloom")) <= 2 < len(old[0].tokenize(" tokenloom")) + 1
    )


def test_retraining_and_transplanting_keep_the_class_and_its_settings(train, generated, tmp_path):
    base = AutoTokenizer.from_pretrained(generated / "nllb", truncation_side="left")
    base.src_lang = "deu_Latn"
    trained = train(CORPUS, base=base, allow_smaller=True)
    moved = tokenloom.transplant(
        base=base, tokenizer=trained.path, weights=False, out=tmp_path / "t"
    )
    for result in (trained, moved):
        new = result.tokenizer
        assert (type(new), new.truncation_side) == (NllbTokenizer, "left")
        assert new.tokenize("the", add_special_tokens=True) == ["deu_Latn", "▁the", "</s>"]


def test_a_class_that_would_undo_the_change_is_given_up_aloud(generated, tmp_path):
    keys = {"base": generated / "nllb", "weights": False, "out": tmp_path / "out"}
    result = tokenloom.extend(specials={"cls": "<c>", "sep": "<e>"}, **keys)
    assert result.tokenizer.tokenize("the", add_special_tokens=True) == ["<c>", "▁the", "<e>"]
    (note,) = [note for note in manifest(result.path)["notes"] if "NllbTokenizer" in note]
    assert "src_lang" in note
