"""Help, resolved configs, and mistakes on the command line."""

from behaviour.cases.common import COMMANDS, RECIPES, Cases, each
from behaviour.cases.train import METHODS

_REQUIRED = {
    "evaluate": "tokenizers=a",
    "inspect": "tokenizers=a",
    "check": "tokenizer=a",
    "extend": "base=in/sound",
    "prune": "base=in/sound vocab_size=300",
    "transplant": "base=in/sound tokenizer=b",
    "export": "tokenizer=a format=gguf",
    "publish": "tokenizer=a repo=user/name",
}


def cases() -> Cases:
    yield "help-commands", "", "--help", "help", "--version", "trian", "nonsense"
    yield "help-process", *each("python -m tokenloom", "--help", "train --help", "train size=1")
    yield "help-narrow", "COLUMNS=60 train -h"
    for command in COMMANDS:
        yield f"help-{command}", f"{command} --help"
        ends = f"--cfg job {_REQUIRED.get(command, '')}", "--cfg job", "nonsense=1"
        yield f"help-config-{command}", *each(command, *ends)
    yield "help-config-methods", *(f"train --cfg job model={name}" for name in METHODS)
    yield "help-config-recipes", *(f"train --cfg job recipe={name}" for name in RECIPES)
    yield (
        "help-config-layers",
        *each(
            "train --cfg job",
            "--config in/config.yaml vocab_size=600",
            "-m vocab_size=400,500 model=bpe,unigram",
            "base=in/gpt2 chat=qwen3",
            "recipe=llama2 model=unigram memory=1.5GB",
            "model=bpe model.transition=0.5 model.window=3",
            "corpus.sources.a.path=x corpus.sources.b.path=y 'mix.weights={a:1,b:2}'",
        ),
    )
    yield (
        "help-refuse-arguments",
        *each(
            "train",
            *(
                "--nonsense",
                "--cfg all",
                "data.txt",
                "vocab_sise=400",
                "corpus.paht=a",
                "specials=a",
            ),
            *(
                "vocab_size=many",
                "vocab_size=0",
                "vocab_size=5000000",
                "vocab_size=400,500",
                "out=",
            ),
            *("engine=fast", "model=bep", "model=bpe,unigram", "recipe=lama3", "chat=chatlm"),
            *(
                "normalizer=nfd",
                "pre_tokenizer=gpt3",
                "memory=lots",
                "threads=0",
                "overwrite=maybe",
            ),
            *("mix.weights=3", "'corpus.path=[]'", "'words=[a,'", "corpus.holdout=2"),
            *("recipe=gpt2 base=in/gpt2", "counts=a corpus.path=b", "counts=a corpus.column=b"),
            "-m out=a,b",
        ),
    )
    files = ("none.yaml", "list.yaml", "invalid.yaml", "future.yaml", "latin1.txt")
    yield "help-refuse-config", *(f"train --config in/faulty/{name}" for name in files)
