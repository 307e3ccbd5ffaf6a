"""The smallest real model, which is padded, untied, in float16 and stored under older names."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.changes import apply, extended
from support.models import logits
from tokenloom.adapt.weights.model import open_model
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import load_pretrained

PYTHIA = "EleutherAI/pythia-70m"


def test_pythia_takes_a_token_into_its_padding(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(PYTHIA)
    adaptable = open_model(Files(PYTHIA), load_pretrained(tokenizer))
    pieces = tuple(tokenizer.encode(" tokenloom"))
    apply(adaptable, extended(adaptable.tokenizer, {"Ġtokenloom": pieces}), out := tmp_path / "out")
    assert not any(file.is_symlink() or file.stat().st_nlink > 1 for file in out.iterdir())

    before, after = (AutoModelForCausalLM.from_pretrained(name) for name in (PYTHIA, out))
    assert (after.dtype, after.config.vocab_size) == (torch.float16, 50304)
    for table in after.get_input_embeddings().weight, after.get_output_embeddings().weight:
        assert torch.equal(table[50277], table[list(pieces)].float().mean(0).half())
    ids = tokenizer.encode("Old text")
    assert torch.equal(logits(after, ids)[:, :50277], logits(before, ids)[:, :50277])
    assert logits(after, [*ids, 50277]).isfinite().all()
