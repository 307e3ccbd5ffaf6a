import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tokenloom.errors import UserError
from tokenloom.pretrained.tensors import INDEX, from_float32, read_rows, stored_tensors
from tokenloom.tokenizer.files import Files


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("ids", [None, [], [3], [0, 1, 2, 9, 4, 4, 5]])
def test_rows_are_those_that_torch_reads(tmp_path, dtype, ids):
    saved = {"bias": torch.randn(10).to(dtype), "table": torch.randn(10, 3).to(dtype)}
    save_file(saved, tmp_path / "model.safetensors")
    for name, tensor in stored_tensors(Files(str(tmp_path))).items():
        expected = saved[name] if ids is None else saved[name][ids]
        np.testing.assert_array_equal(read_rows(tensor, ids), expected.float().numpy(), strict=True)


def test_bfloat16_is_rounded_as_torch_rounds_it():
    upper = np.arange(0x7F80, dtype=np.uint32) << 16
    bits = (upper[:, None] + np.uint32([0, 0x7FFF, 0x8000, 0x8001, 0x8000_8000])).ravel()
    expected = torch.from_numpy(bits.view(np.float32)).bfloat16().view(torch.uint16).numpy()
    np.testing.assert_array_equal(from_float32(bits.view(np.float32), "BF16"), expected)


def test_a_row_past_the_end_is_not_read_from_the_next_tensor(tmp_path):
    save_file({"a": torch.ones(2, 2), "b": torch.ones(2, 2)}, tmp_path / "model.safetensors")
    with pytest.raises(IndexError):
        read_rows(stored_tensors(Files(str(tmp_path)))["a"], [2])


@pytest.mark.parametrize(
    "damage",
    [lambda whole: whole[:-1], lambda whole: b"", lambda whole: b"version https://git-lfs" * 9],
    ids=["truncated", "empty", "pointer"],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    save_file({"a": torch.ones(4, 4)}, file := tmp_path / "model.safetensors")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UserError, match=r"model\.safetensors is cut short"):
        stored_tensors(Files(str(tmp_path)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pytorch_model.bin", "", "save_pretrained"),
        (INDEX, {"weight_map": {"a": "gone.safetensors"}}, "lacks gone.safetensors"),
        (INDEX, {"weight_map": {"a": "../elsewhere.safetensors"}}, "beside it"),
        (INDEX, [], "beside it"),
    ],
)
def test_weights_that_are_not_there_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        stored_tensors(Files(str(tmp_path)))
