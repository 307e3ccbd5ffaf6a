"""What the areas share."""

from collections.abc import Iterator

Cases = Iterator[tuple[str, ...]]
"""Each is a name and then its steps."""

COMMANDS = (
    *("train", "count", "evaluate", "inspect", "check"),
    *("extend", "prune", "transplant", "export", "publish"),
)
REAL = ("gpt2", "smollm", "bert", "roberta", "t5")
LARGE = "xlm-roberta"  # it takes long to load, so few cases use it
RECIPES = ("bert", "deepseek", "gemma", "gpt2", "llama2", "llama3", "qwen", "t5")
CHATS = ("chatml", "gemma", "llama3", "mistral", "none", "qwen3")
GROUPS = "corpus.path=in/corpus corpus.group_by=file"
ENGLISH = "corpus.path=in/corpus/en.jsonl"
RUSSIAN = "corpus.path=in/corpus/ru.jsonl"
BPE = "../train-method-bpe/out"
COUNTS = "../count-groups/out"


def each(start: str, *ends: str) -> list[str]:
    """A step for each end. Refusals write nothing, so several can share a case."""
    return [f"{start} {end}" for end in ends]
