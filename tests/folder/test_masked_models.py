"""Tokenizers for masked language models, in the hands of transformers' own tools."""

import pytest
import torch
import transformers

import tokenloom
from support.runs import manifest, summary
from support.texts import SMALL

TEXT = "the old man rows out at six and the sea is calm"
TEXTS = [TEXT, f" {TEXT}"] * 30 + SMALL[:10]
MASK = {"mask": "<mask>"}
ROBERTA = "FacebookAI/roberta-base"


@pytest.fixture(scope="module", params=["gpt2", "llama3", "extended", "bert"])
def masked(request, train, tmp_path_factory):
    if request.param == "bert":
        return train(TEXTS, recipe="bert").tokenizer
    if request.param != "extended":
        return train(TEXTS, recipe=request.param, specials=MASK).tokenizer
    base, out = train(TEXTS, recipe="gpt2"), tmp_path_factory.mktemp("masked") / "out"
    return tokenloom.extend(base=base, specials=MASK, weights=False, out=out).tokenizer


def test_the_mask_stands_for_a_word_with_its_space(masked):
    tokens = masked.tokenize("the old man")
    tokens[1] = masked.mask_token
    ids = masked.encode(f"the {masked.mask_token} man", add_special_tokens=False)
    assert masked.convert_ids_to_tokens(ids) == tokens


def test_offsets_leave_spaces_out_as_robertas_do(masked):
    keys = {"return_offsets_mapping": True, "add_special_tokens": False}
    for tokenizer in (masked, transformers.AutoTokenizer.from_pretrained(ROBERTA)):
        assert tokenizer("the old man", **keys).offset_mapping == [(0, 3), (4, 7), (8, 11)]


@pytest.mark.filterwarnings("ignore:Random token replacement")
@pytest.mark.parametrize("whole_words", [False, True])
def test_the_collator_masks_some_words_of_a_text(masked, whole_words):
    keys = {"return_offsets_mapping": whole_words, "return_special_tokens_mask": True}
    example = masked(f"{TEXT} oldcalmsea {TEXT}", **keys)
    collate = transformers.DataCollatorForLanguageModeling(
        masked, whole_word_mask=whole_words, mlm_probability=0.5, seed=1
    )
    chosen = collate([dict(example)] * 16)["labels"] != -100
    assert all(3 < row.sum() < len(row) - 3 for row in chosen)
    long_word = [at for at, word in enumerate(example.word_ids()) if word == len(TEXT.split())]
    in_one_piece = [len({*row[long_word].tolist()}) == 1 for row in chosen]
    assert len(long_word) > 1 and all(in_one_piece) == whole_words


def test_fill_mask_finds_the_word_that_a_tiny_model_learned(masked):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=len(masked), num_hidden_layers=1, pad_token_id=masked.pad_token_id, **sizes
    )
    model = transformers.BertForMaskedLM(config).eval()
    labels = masked(TEXT, return_tensors="pt").input_ids
    # Only its place tells the word, so a stray token before the mask would give the next one.
    blank = torch.full_like(labels, masked.mask_token_id)
    inputs = torch.where(torch.eye(labels.shape[1], dtype=torch.bool), blank, labels)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    for _ in range(80):
        model(inputs, labels=labels.expand_as(inputs).contiguous()).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    fill = transformers.pipeline("fill-mask", model=model, tokenizer=masked)
    assert fill(TEXT.replace("man", masked.mask_token))[0]["sequence"] == TEXT


@pytest.mark.parametrize("split", ["gpt2", "qwen35"])
def test_words_given_one_by_one_get_their_spaces_by_a_key(train, split):
    plain = train(TEXTS, pre_tokenizer=split, specials=MASK)
    assert "pre_tokenizer.add_prefix_space=true" in summary(plain)
    keys = {"name": split, "add_prefix_space": True}
    spaced = train(TEXTS, pre_tokenizer=keys, specials=MASK)
    encoded = spaced.tokenizer(
        ["the", "old", "man"], is_split_into_words=True, return_offsets_mapping=True
    )
    assert encoded.tokens() == ["Ġthe", "Ġold", "Ġman"]
    assert encoded.word_ids() == [0, 1, 2] and encoded.offset_mapping == [(0, 3)] * 3
    assert not manifest(spaced)["lossless"]


def test_wordpiece_has_both_forms_of_every_letter(train):
    tokenizer = train(["xa ab ba"] * 20, recipe="bert").tokenizer
    assert tokenizer.tokenize("ax") == ["a", "##x"]
