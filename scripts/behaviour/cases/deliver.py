"""`export` and `publish`."""

from behaviour.cases.common import BPE, COUNTS, RECIPES, Cases, each
from behaviour.cases.train import METHODS

_UNFIT = (
    *("lowercase", "prefix-space", "suffix", "missing-byte", "stripping", "garbled-word"),
    *("double-bos", "unreachable", "id-gap", "not-json"),
)


def cases() -> Cases:
    yield from _export()
    yield from _publish()


def _export() -> Cases:
    sources = {f"method-{name}": f"../train-method-{name}/out" for name in METHODS}
    sources |= {f"recipe-{name}": f"../train-recipe-{name}/out" for name in RECIPES}
    others = ("split-o200k", "specials-many", "alphabet-bpe-chars", "llama2-short")
    sources |= {name: f"../train-{name}/out" for name in others}
    sources |= {name: f"in/{name}" for name in ("gpt2", "smollm", "tiny-phi", "tiny-gemma3")}
    sources |= {name: f"in/broken/{name}" for name in (*_UNFIT, "text-config", "llm-config")}
    for name, source in sources.items():
        ends = "format=gguf out=out.gguf", "format=tiktoken out=out.tiktoken"
        yield f"export-{name}", *each(f"export tokenizer={source}", *ends)
    yield "export-default-out", "export tokenizer=user/same format=tiktoken"
    yield (
        "export-overwrite",
        *each(
            "export tokenizer=in/sound format=gguf out=a.gguf",
            *("", "", "tokenizer=in/wider overwrite=true"),
        ),
    )
    yield (
        "export-refuse",
        *each(
            "export tokenizer=in/sound",
            *("", "format=onnx", "format=gguf out=a.tiktoken", "format=tiktoken out=a.GGUF"),
            *("format=gguf out=in/corpus", "format=gguf out=in/words.txt overwrite=true"),
            "format=gguf tokenizer=./none",
        ),
    )


def _publish() -> Cases:
    new, dry = f"publish tokenizer={BPE} repo=user/new", "publish dry_run=true"
    yield (
        "publish-dry",
        *each(f"{new} dry_run=true", "", "private=false tag=v1 revision=dev license=mit"),
    )
    yield "publish-dry-no-login", f"HF_TOKEN= {new} dry_run=true"
    yield (
        "publish-dry-existing",
        *each(
            f"{dry} tokenizer=in/sound",
            *(
                "repo=user/same",
                "repo=user/same tokenizer=in/wider create_pr=true",
                "repo=user/wider",
            ),
            *(f"repo=user/model tokenizer={BPE}", f"repo=user/model tokenizer={BPE} force=true"),
        ),
    )
    yield "publish-trained", f"{new} license=mit 'languages=[en,code]' tag=v1", new
    yield "publish-model", "publish tokenizer=../adapt-weights-hub/out repo=user/new"
    yield "publish-foreign", "publish tokenizer=in/wider/tokenizer.json repo=user/same"
    yield "publish-from-hub", "publish tokenizer=user/same repo=user/copy private=false"
    yield (
        "publish-refuse",
        f"HF_TOKEN= {new}",
        *each(
            f"{dry} tokenizer=in/sound repo=user/same",
            *("repo=name", "repo=a/b/c", "'license=My Own'", "'languages=[english]'", "'tag=a b'"),
            *("tag=main", "revision=refs/pr/7", "revision=dev create_pr=true"),
            *("tokenizer=./none", "tokenizer=in/corpus", f"tokenizer={COUNTS}"),
            *(
                f"tokenizer=in/broken/{name}"
                for name in ("card", "truncation", "not-json", "secret")
            ),
            "repo=other/name dry_run=false",
        ),
    )
    yield "publish-refuse-offline", f"HF_HUB_OFFLINE=1 python -m tokenloom {new}"
