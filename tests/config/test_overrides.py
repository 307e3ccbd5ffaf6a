import pytest

from tokenloom import UserError
from tokenloom.commands.configure import configure
from tokenloom.commands.table import COMMANDS
from tokenloom.config.overrides import parse_overrides


def config_of(*arguments):
    (job,) = parse_overrides(arguments, sweep=False, root=COMMANDS["train"].keys)
    return configure("train", None, job.values).config


@pytest.mark.parametrize(
    "path",
    ["2024_01", "1e5", "007", "true", "数据/a.txt", "~/a", "x[1].txt", "a,b.txt", "a=b#c", "${x}",
     "{a}(b)", "it's.txt", "C:\\a\\b", "hf://a/b@c", "a b/*.jsonl", "[1].txt", "???"],
)  # fmt: skip
def test_a_path_stays_as_typed(path):
    assert config_of(f"corpus.path={path}").corpus.path == path


@pytest.mark.parametrize("pattern", ["[a-z]", "[a-z]+|[0-9]", r"\p{N}{1,3}", "['a-z]", "'s|'t"])
def test_a_pattern_stays_a_string(pattern):
    config = config_of(f"pre_tokenizer.pattern={pattern}").pre_tokenizer
    assert (config.name, config.pattern) == ("custom", pattern)


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("specials.extra=[<s>,</s>]", ("<s>", "</s>")),
        ("specials.extra=['<|a,b|>', \"it's\"]", ("<|a,b|>", "it's")),
        ("specials.extra=[[A],[B],1,no]", ("[A]", "[B]", "1", "no")),
        ("specials.extra=<|x|>", ("<|x|>",)),
        ("specials.extra=[]", ()),
        ("specials.mask=[MASK]", "[MASK]"),
        ("specials.pad=null", None),
        ("specials.pad=none", None),
        ("specials.pad='none'", "none"),
        ("~specials.bos", None),
        ("specials.image=true", True),
        ("specials.image=<img>", "<img>"),
        ("corpus.where=[score >= 0.9,lang == en]", ("score >= 0.9", "lang == en")),
        ("corpus.drop=[sk-[a-z]{20,}]", ("sk-[a-z]{20,}",)),
        ("corpus.drop=[a-z]+@[a-z]", ("[a-z]+@[a-z]",)),
        ("corpus.name=[no,on]", ("no", "on")),
        ("corpus.max_bytes=1.5GB", 1_500_000_000),
        ("corpus.max_bytes=2MiB", 2 * 2**20),
        ("pre_tokenizer.pattern=['a+','[0-9]']", ("a+", "[0-9]")),
        ("mix.weights={en:2,no:1}", {"en": 2, "no": 1}),
        ("+vocab_size=32_000", 32000),
        (
            "normalizer.steps=[nfc,{type:Strip,strip_left:true,strip_right:false}]",
            ("nfc", {"type": "Strip", "strip_left": True, "strip_right": False}),
        ),
    ],
)
def test_values_take_the_type_of_their_key(argument, expected):
    value = config_of(argument)
    for name in argument.lstrip("+~").partition("=")[0].split("."):
        value = getattr(value, name)
    assert value == expected


def test_a_mapping_needs_no_plus():
    config = config_of("mix.weights.zh.Hans=2", "corpus.sources.2024.path=1", "corpus.sources.b=x")
    assert config.mix.weights == {"zh.Hans": 2}
    assert {name: s.path for name, s in config.corpus.sources.items()} == {"2024": "1", "b": "x"}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("vocab_sise=1", "Did you mean vocab_size?"),
        ("+model.min_freqency=1", "Did you mean model.min_frequency?"),
        ("min_frequency=2", "Did you mean model.min_frequency?"),
        ("corpas.path=x", "Did you mean corpus.path?"),
        ("corpus.sources.a.colum=x", "Did you mean corpus.sources.a.column?"),
        ("model=unigrm", "Did you mean unigram?"),
        ("recipe=lama3", "Did you mean llama3?"),
        ("engine=nativ", "Did you mean native?"),
        ("vocab_size=many", "whole number or auto"),
        ("vocab_size=1,2", "add -m"),
        ("vocab_size=1e9", "at most 4,000,000"),
        ("vocab_size=-1", "at least 1"),
        ("corpus.holdout=nan", "takes a number"),
        ("memory=lots", "such as 500MB"),
        ("overwrite=maybe", "true or false"),
        ("corpus.path=", "is empty"),
        ("corpus.path=[]", "empty list"),
        ("specials.extra=<a>,<b>", "takes a list"),
        ("specials=x", "holds other keys"),
        ("mix.weights.en=-1", "at least 0"),
        ("data.txt", "not key=value"),
    ],
)
def test_a_mistake_names_the_key_and_the_remedy(argument, message):
    with pytest.raises(UserError) as error:
        config_of(argument)
    assert message in str(error.value)


def test_a_sweep_is_the_product_of_its_values():
    jobs = parse_overrides(
        ["vocab_size=range(300,500,100)", "model=bpe,unigram", "specials.extra=[a,b]"],
        sweep=True,
        root=COMMANDS["train"].keys,
    )
    assert [job.label for job in jobs] == [
        f"model={model},vocab_size={size}" for size in (300, 400) for model in ("bpe", "unigram")
    ]
    assert all(job.values["specials.extra"] == ["a", "b"] for job in jobs)


@pytest.mark.parametrize(
    ("command", "arguments", "remedy"),
    [
        ("inspect", ["tok"], "tokenizers=tok?"),
        ("inspect", ["tokenizers=tok", "Hello world"], "text=Hello world?"),
        ("export", ["gguf", "tokenizer=tok"], "format=gguf?"),
        ("train", ["data"], "corpus.path=data?"),
        ("train", ["corpus.path=my", "data"], "Quote a value"),
    ],
)
def test_a_bare_value_is_offered_a_key_that_is_not_given(command, arguments, remedy):
    with pytest.raises(UserError) as error:
        parse_overrides(arguments, sweep=False, root=COMMANDS[command].keys)
    assert remedy in str(error.value)
