"""Every kind of model, through every kind of change, against the model that transformers loads."""

import pytest
import torch

from support.changes import apply, extended, model_in, shuffled
from support.models import FAMILIES, load_model, logits, save_model, tiny_tokenizer

TEXT = [40, 300, 77, 310, 12]
PIECES = {"ab": (70, 71), "abc": (70, 71, 300), "<new>": ()}


@pytest.fixture(scope="module", params=FAMILIES)
def base(request, tmp_path_factory):
    folder = save_model(tmp_path_factory.mktemp("base"), request.param, padding=2)
    return model_in(folder, tiny_tokenizer()), load_model(folder)


def test_extension_keeps_old_logits_and_starts_new_rows_as_means(base, tmp_path):
    adaptable, before = base
    written = apply(adaptable, extended(adaptable.tokenizer, PIECES), tmp_path / "out")
    after = load_model(tmp_path / "out")

    torch.testing.assert_close(logits(after, TEXT)[:, :320], logits(before, TEXT)[:, :320])
    assert logits(after, [320, 321, 322]).isfinite().all()
    old, new = before.state_dict(), after.state_dict()
    by_token = {name for name in old if 322 in old[name].shape}
    assert by_token == {name for tensor in written.tensors for name in tensor.parameters}
    for name in old.keys() - by_token:
        assert torch.equal(old[name], new[name])
    for name in by_token:
        axis = old[name].shape.index(322)
        was, now = old[name].movedim(axis, 0), new[name].movedim(axis, 0)
        assert torch.equal(now[:320], was[:320])
        means = [was[list(pieces or range(320))].mean(0) for pieces in PIECES.values()]
        torch.testing.assert_close(now[320:], torch.stack(means))
    assert (written.record["rows_before"], written.record["rows_after"]) == (322, 323)
    assert written.record["parameters_before"] == before.num_parameters()
    assert written.record["parameters_after"] == after.num_parameters()


@pytest.mark.parametrize("keep", [None, 200], ids=["shuffled", "pruned"])
def test_surviving_tokens_keep_their_logits(base, keep, tmp_path):
    adaptable, before = base
    change = shuffled(adaptable.tokenizer, keep)
    apply(adaptable, change, tmp_path / "out")

    ids = [10, 150, 199, 33]
    # With as many tokens as before the padding stays too, so the loss is the same.
    columns = [*change.kept.values(), *([] if keep else [320, 321])]
    expected = logits(before, [change.kept[index] for index in ids])[:, columns]
    torch.testing.assert_close(logits(load_model(tmp_path / "out"), ids), expected)
