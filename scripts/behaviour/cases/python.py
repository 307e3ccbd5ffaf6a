"""The Python functions: their signatures, the data that they take, and their results."""

from behaviour.cases.common import BPE, COMMANDS, Cases

_DATA = (
    "rows = json.loads(Path('in/formats/rows.json').read_text()); "
    "texts = [row['text'] for row in rows]; import datasets, pandas, pyarrow; "
    "from transformers import AutoTokenizer; load = AutoTokenizer.from_pretrained"
)
_TRAIN = "vocab_size=500, out='out'"
_CALLS = {
    "train-texts": [f"train(texts, {_TRAIN})"],
    "train-generator": [f"train(iter(texts), model='unigram', {_TRAIN})"],
    "train-rows": [f"train(rows, corpus={{'group_by': 'lang'}}, mix={{'alpha': 0}}, {_TRAIN})"],
    "train-frame": [f"train(pandas.DataFrame(rows), recipe='bert', {_TRAIN})"],
    "train-dataset": [f"train(datasets.Dataset.from_list(rows), chat=None, {_TRAIN})"],
    "train-sections": [
        f"train(texts, model={{'name': 'superbpe', 'transition': 0.7}}, words=['ox'], {_TRAIN})"
    ],
    "train-config": ["train(config=Path('in/config.yaml'), out=Path('out'))"],
    "train-loaded-base": [
        f"train(texts, base=load('in/sound'), {_TRAIN})",
        "train(config='out/config.yaml', out='again')",
    ],
    "train-warning": ["train(['a few words'], out='out')"],
    "count": [
        "(counts := count(pyarrow.Table.from_pylist(rows), out='counts'))",
        f"train(counts=counts, {_TRAIN})",
    ],
    "count-stream": ["count(datasets.Dataset.from_list(rows).to_iterable_dataset(), out='out')"],
    "count-series": ["count(pandas.Series(texts), out='out')"],
    "evaluate": [f"evaluate(texts, tokenizers=['{BPE}', load('in/sound')], out='out')"],
    "inspect": [
        f"(shown := inspect('Hello 🦊', tokenizers=['{BPE}', load('in/sound')]))",
        "shown._repr_mimebundle_()",
        "inspect(tokenizers='in/sound', messages=[{'role': 'user', 'content': 'Hi'}])",
    ],
    "check": [
        "check(tokenizer='in/broken/unreachable', against='in/wider')",
        "check(texts, tokenizer=load('in/sound').backend_tokenizer)",
    ],
    "extend": ["extend(texts, base='in/tiny-llama', new_tokens=10, out='out')"],
    "prune": [f"prune(texts, base=load('{BPE}'), weights=False, vocab_size=500, out='out')"],
    "transplant": [
        f"transplant(base='in/tiny-llama', tokenizer=train(texts, {_TRAIN}), out='model')"
    ],
    "export": [f"export(tokenizer=load('{BPE}'), format='tiktoken', out='out.tiktoken')"],
    "publish": [
        "publish('in/sound', repo='user/new', dry_run=True)",
        "publish(load('in/sound'), repo='user/new')",
    ],
    "dropout": [
        *(f"with_dropout(load('in/sound'), {p})('the cat').input_ids" for p in (0, 1, 2)),
        "with_dropout(load('in/bert'))",
    ],
    "refuse": [
        *(f"train({data})" for data in ("[]", "'text'", "3", "['in/words.txt']", "[1, 2]")),
        "train(texts, corpus={'path': 'in/corpus'})",
        "train(texts, corpus={'group_by': 'file'})",
        "train(texts, vocab_sise=400)",
        "train(texts, vocab_size=1.5)",
        "train(texts, cluster='local')",
        "inspect('a', tokenizers=[3])",
        "extend(base=load('in/sound'), words=['ox'])",
        "export(tokenizer='in/sound')",
    ],
}


def cases() -> Cases:
    functions = (*COMMANDS, "with_dropout")
    yield "python-exports", ">>> sorted(tokenloom.__all__)"
    yield "python-signatures", *(f">>> signature({name})" for name in functions)
    for name, calls in _CALLS.items():
        yield f"python-{name}", *(f">>> {code}" for code in (_DATA, *calls))
