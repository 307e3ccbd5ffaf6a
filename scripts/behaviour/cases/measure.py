"""`evaluate`, `inspect` and `check`."""

from behaviour.cases.common import BPE, CHATS, COUNTS, ENGLISH, GROUPS, REAL, Cases, each
from behaviour.cases.train import METHODS
from behaviour.inputs.tokenizers import FAULTS

_TRAINED = ",".join(f"../train-method-{name}/out" for name in METHODS)


def cases() -> Cases:
    yield from _evaluate()
    yield from _inspect()
    yield from _check()


def _evaluate() -> Cases:
    evaluate = "evaluate out=out"
    prices = "hidden_size=512 context_window=1000 price_per_million=2.5"
    yield "evaluate-one", f"{evaluate} tokenizers={BPE} {ENGLISH}"
    yield "evaluate-methods", f"{evaluate} 'tokenizers=[{_TRAINED}]' {GROUPS}"
    yield (
        "evaluate-real",
        (f"{evaluate} 'tokenizers=[in/gpt2,in/bert,in/t5]' {GROUPS} parallel=in/parallel {prices}"),
    )
    yield "evaluate-parallel", f"{evaluate} 'tokenizers=[{BPE},user/same]' parallel=in/parallel"
    yield "evaluate-uneven", f"{evaluate} tokenizers=in/sound parallel=in/faulty/parallel-short"
    yield "evaluate-counts", f"{evaluate} tokenizers=../train-sweep/out counts={COUNTS}"
    yield (
        "evaluate-refuse",
        *each(
            f"{evaluate} tokenizers=in/sound",
            *("", "corpus.path=in/faulty/blank.jsonl", "parallel=missing", "parallel=in/corpus"),
            "parallel=in/faulty/parallel-single",
            *(f"{ENGLISH} tokenizers=./none", f"{ENGLISH} tokenizers=in/broken/no-unk"),
        ),
    )


def _inspect() -> Cases:
    real = ",".join(f"in/{name}" for name in REAL)
    yield "inspect-real", f"inspect 'tokenizers=[{real}]' add_special_tokens=true < in/text.txt"
    yield "inspect-methods", f"inspect 'tokenizers=[{_TRAINED}]' < in/text.txt"
    yield (
        "inspect-colour",
        *each(
            f"FORCE_COLOR=1 TERM=xterm-256color COLUMNS=40 inspect tokenizers={BPE}",
            *("'text=Hello, мир 🦊 <|im_end|>'", "messages=in/conversation.json"),
        ),
    )
    yield "inspect-file", "inspect tokenizers=in/sound/tokenizer.json text=123"
    yield "inspect-process", "python -m tokenloom inspect tokenizers=in/sound < in/text.txt"
    for name in CHATS:
        inspect = f"inspect tokenizers=../train-chat-{name}/out"
        ends = "messages=in/conversation.json", "messages=- < in/tools.json"
        yield f"inspect-chat-{name}", *each(inspect, *ends)
    yield "inspect-chat-real", "inspect tokenizers=in/smollm messages=in/conversation.json"
    yield (
        "inspect-refuse",
        *each(
            "inspect tokenizers=in/sound",
            *("", "text=a messages=b", "messages=none.json", "messages=in/words.txt"),
            *("messages=in/formats/wrapped.json", "< in/faulty/latin1.txt", "< in/rare-words.txt"),
            "tokenizers=in/broken/template-syntax messages=in/conversation.json",
            "tokenizers=in/broken/not-json text=a",
        ),
    )


def _check() -> Cases:
    for name in REAL:
        yield f"check-real-{name}", f"check tokenizer=in/{name}"
    for name in METHODS:
        yield f"check-method-{name}", f"check tokenizer=../train-method-{name}/out"
    for name in FAULTS:
        yield f"check-broken-{name}", f"check tokenizer=in/broken/{name}"
    for name in ("bert", "broken/secret", "broken/merges", "broken/unreachable", "sound"):
        yield f"check-json-{name.removeprefix('broken/')}", f"check tokenizer=in/{name} json=true"
    others = ("pad-is-eos", "lowercase", "double-bos", "no-decoder", "alphabet", "garbled-word")
    yield (
        "check-against",
        *each(
            "check tokenizer=in/sound",
            *("against=user/same", "against=in/wider", "against=in/wider json=true"),
            *(f"against=in/broken/{name}" for name in others),
        ),
    )
    yield "check-against-real", "check tokenizer=in/roberta against=in/gpt2"
    yield "check-corpus", *each(f"check tokenizer={BPE} {ENGLISH}", "", "json=true")
    for name in ("llama", "phi", "bert", "gemma3", "misfit"):
        yield f"check-weights-{name}", f"check tokenizer=in/tiny-{name} weights=true json=true"
    yield "check-weights-real", "check tokenizer=in/minilm weights=true"
    yield "check-weights-hub", "check tokenizer=user/model weights=true"
    yield (
        "check-refuse",
        *each(
            "check tokenizer=in/sound",
            *("tokenizer=./none", "tokenizer=user/none", "tokenizer=in/corpus", "against=./none"),
            *("corpus.column=text", "corpus.path=in/faulty/blank.jsonl", "weights=true"),
            "tokenizer=in/broken/pickled-weights weights=true",
        ),
    )
