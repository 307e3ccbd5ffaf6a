"""Real models from the Hub, linked from its cache, and tiny ones with random weights."""

import shutil
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

from behaviour.inputs.files import write_files

_TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json")
_REAL = {
    "gpt2": ("openai-community/gpt2", _TOKENIZER),
    "smollm": ("HuggingFaceTB/SmolLM2-135M-Instruct", (*_TOKENIZER, "generation_config.json")),
    "bert": ("google-bert/bert-base-uncased", _TOKENIZER),
    "roberta": ("FacebookAI/roberta-base", _TOKENIZER),
    "t5": ("google-t5/t5-small", _TOKENIZER),
    "xlm-roberta": ("FacebookAI/xlm-roberta-base", _TOKENIZER),
    "pythia": ("EleutherAI/pythia-70m", (*_TOKENIZER, "model.safetensors")),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", (*_TOKENIZER, "model.safetensors")),
}
_LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_DECODER = _LAYERS | {"num_key_value_heads": 1, "head_dim": 8, "max_position_embeddings": 256}
_TINY = {
    "llama": ("LlamaForCausalLM", _DECODER | {"tie_word_embeddings": True}),
    "phi": ("PhiForCausalLM", _LAYERS | {"vocab_size": 320}),
    "bert": ("BertForMaskedLM", _LAYERS),
    "t5": ("T5ForConditionalGeneration", {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1}),
    "gemma3": ("Gemma3ForConditionalGeneration", _DECODER),
}


def build(folder: Path) -> None:
    for name, (repo, files) in _REAL.items():
        (folder / name).mkdir()
        for file in files:
            (folder / name / file).symlink_to(Path(hf_hub_download(repo, file)).resolve())
    transformers.logging.disable_progress_bar()
    for name in _TINY:
        _save_tiny(name, shutil.copytree(folder / "wider", folder / f"tiny-{name}"))
    shutil.copytree(folder / "tiny-llama", folder / "hub/models/user/model")
    misfit = shutil.copytree(folder / "tiny-llama", folder / "tiny-misfit")
    write_files(misfit, {"config.json": (misfit / "config.json").read_text().replace("270", "280")})


def _save_tiny(name: str, folder: Path) -> None:
    """Phi stands for the models that are padded, untied, sharded and in bfloat16."""
    class_name, sizes = _TINY[name]
    options: dict[str, object] = {"vocab_size": 270, **sizes}
    options |= {"bos_token_id": 262, "eos_token_id": 263, "pad_token_id": 264}
    if name == "t5":
        options["decoder_start_token_id"] = 264
    if name == "gemma3":
        vision = _LAYERS | {"image_size": 8, "patch_size": 4}
        options = {"text_config": options, "vision_config": vision, "mm_tokens_per_image": 4}
        options |= {f"{role}_token_index": 266 for role in ("image", "boi", "eoi")}
    torch.manual_seed(0)
    architecture = getattr(transformers, class_name)
    model = architecture(architecture.config_class(**options))
    if name == "phi":
        model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="15kB")
    else:
        model.save_pretrained(folder)
