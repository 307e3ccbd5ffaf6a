"""The real client, in this process, held to a loopback Hub."""

import json
import shutil
import time

import huggingface_hub.hf_api
import numpy as np
import pytest
from huggingface_hub import constants
from huggingface_hub.utils._http import default_client_factory
from safetensors.numpy import save_file

import tokenloom
from support.hub_uploads import TOKEN, WritableHub
from support.runs import manifest
from support.texts import SMALL


@pytest.fixture(scope="module")
def server():
    with WritableHub() as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    """The waits that were asked for, and skipped."""
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def hub(server, pauses, monkeypatch, tmp_path):
    def only_loopback(request):
        if not str(request.url).startswith(f"{server.url}/"):
            pytest.fail(f"{request.url} is not the loopback Hub")

    def client():
        made = default_client_factory()
        made.event_hooks["request"].insert(0, only_loopback)
        return made

    server.reset()
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_CACHE": str(tmp_path / "home/hub"),
        "HF_TOKEN_PATH": str(tmp_path / "home/token"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_OFFLINE": False,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)
    for name, value in server.environment(tmp_path / "home").items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    huggingface_hub.set_client_factory(client)
    assert (huggingface_hub.HfApi().endpoint, huggingface_hub.get_token()) == (server.url, TOKEN)
    yield server
    huggingface_hub.set_client_factory(default_client_factory)


@pytest.fixture
def publish(hub):
    def run(tokenizer, repo="user/tok", **keys):
        return tokenloom.publish(tokenizer, repo=repo, **keys)

    return run


@pytest.fixture
def refusal(publish):
    """The message with which publishing stops."""

    def run(*arguments, **keys):
        with pytest.raises(tokenloom.UserError) as caught:
            publish(*arguments, **keys)
        assert len(str(caught.value).splitlines()) <= 2
        return str(caught.value)

    return run


@pytest.fixture(scope="package")
def small(train):
    return train(SMALL[:3], vocab_size=300).path


@pytest.fixture(scope="package")
def larger(train):
    """An extension of `small`: the same merges, and twenty more."""
    return train(SMALL[:3], vocab_size=320).path


@pytest.fixture(scope="package")
def other(train):
    return train(SMALL[-3:], vocab_size=300).path


@pytest.fixture
def copy(tmp_path):
    return lambda folder, name="copy": shutil.copytree(folder, tmp_path / name)


@pytest.fixture
def model_of(copy):
    """Somebody else's model folder around a tokenizer of ours. Its shards go up in parts."""

    def make(tokenizer, name="model", *, rows=None, shards=1):
        folder, rows = copy(tokenizer, name), rows or manifest(tokenizer)["vocab_size"]
        stops = manifest(tokenizer)["stop_ids"]
        for ours in ("manifest.json", "config.yaml", "README.md", "vocab.tsv"):
            (folder / ours).unlink()
        config = {"model_type": "llama", "vocab_size": rows, "eos_token_id": stops}
        (folder / "config.json").write_text(json.dumps(config))
        tensors = ["model.embed_tokens.weight", "lm_head.weight"][:shards]
        files = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
        places = dict(zip(tensors, files if shards > 1 else ["model.safetensors"], strict=True))
        for seed, (tensor, file) in enumerate(places.items()):
            save_file({tensor: np.random.default_rng(seed).random((rows, 256), "f")}, folder / file)
        if shards > 1:
            (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
        return folder

    return make
