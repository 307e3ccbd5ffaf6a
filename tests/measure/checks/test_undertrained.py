import sys

import numpy as np
import pytest
from safetensors.numpy import save
from tokenizers import Tokenizer

import tokenloom
from support.broken import SIZE, Draft
from tokenloom.measure.checks.finding import TokenLabels
from tokenloom.measure.checks.undertrained import under_trained
from tokenloom.modelling.repeat_test import RepeatTest
from tokenloom.tokenizer.files import Files

GPT2 = "openai-community/gpt2"
CAT = 261


def ranking(name):
    findings = tokenloom.check(tokenizer=name, weights=True).findings
    return next(finding for finding in findings if finding.name == "under-trained-tokens")


def test_gpt2s_glitch_tokens_are_confirmed_and_its_rare_words_are_not():
    finding = ranking(GPT2)
    assert " externalToEVA" in [token.text for token in finding.tokens[:100]]
    confirmed = {token.text for token in finding.tokens if token.confirmed}
    assert {" externalToEVA", " TheNitrome", "quickShip"} <= confirmed
    tried = {token.text for token in finding.tokens if token.confirmed is not None}
    assert {" glared", " inhibits", " formulate", "Honestly", " Consequently"} <= tried - confirmed
    assert " warheads" not in confirmed

    # The trials end before this word, so ask about it too.
    tokenizer = Tokenizer.from_file(str(Files(GPT2).fetch("tokenizer.json")))
    assert (
        RepeatTest(Files(GPT2), tokenizer, []).repeat(tokenizer.encode(" warheads").ids)[0] > 0.01
    )


@pytest.mark.parametrize("tied", [True, False])
def test_without_torch_rows_are_ranked_and_nothing_is_confirmed(tied, tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(2, SIZE, 16)).astype(np.float32)
    tensors = {"model.embed_tokens.weight": rows[0]}
    if tied:
        rows[0, [CAT, 0xC0, 0xC1, *range(0xF5, 0x100)]] = rows[1, 0] * 3
    else:
        rows[0, CAT] /= 100
        tensors["lm_head.weight"] = rows[1]
    draft = Draft()
    draft.files["model.safetensors"] = save(tensors)
    monkeypatch.setitem(sys.modules, "torch", None)
    finding = ranking(draft.write(tmp_path))
    assert (finding.severity, finding.tokens[0].text) == ("note", " cat")
    assert "nothing is confirmed" in finding.message
    assert {token.confirmed for token in finding.tokens} == {None}


def test_a_model_that_can_repeat_nothing_confirms_nothing():
    labels = TokenLabels(Draft().pretrained().spec.tokens)
    finding = under_trained(range(128), labels, lambda ids: [0.0] * len(ids))
    assert "healthy" in finding.message
    assert not any(token.confirmed for token in finding.tokens)


def test_weights_need_a_model(tmp_path):
    with pytest.raises(tokenloom.UserError, match=r"no model\.safetensors"):
        ranking(Draft().write(tmp_path))
