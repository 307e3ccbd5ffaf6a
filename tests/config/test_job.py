import pytest

from tokenloom import UserError
from tokenloom.commands.configure import configure
from tokenloom.commands.table import COMMANDS

pytestmark = pytest.mark.fast

TRAINING = """
recipe: llama3
vocab_size: 48000
out: tok
threads: 1
memory: 2GB
corpus: {path: data, drop: [secret]}
mix: {alpha: 0.5}
"""
NEEDED = {"tokenizer": "a", "tokenizers": ["a"], "repo": "a/b"}


@pytest.fixture
def taken(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenloom.commands.configure._load_base", lambda *_: (None, {}))

    def read(command, *texts, **keys):
        files = [tmp_path / f"{index}.yaml" for index in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        return configure(command, files, keys)

    return read


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("more", ["", "commands: {}"])
def test_every_command_takes_the_shared_keys_of_a_file_for_train(taken, command, more):
    stock = vars(COMMANDS[command].keys())
    keys = {key: value for key, value in NEEDED.items() if key in stock}
    keys |= {"base": "a"} if stock.get("base") == "" else {}
    keys |= {"format": "gguf"} if command == "export" else {}
    config = vars(taken(command, TRAINING + more, **keys).config)
    for key, value in (("threads", 1), ("memory", 2 * 10**9)):
        assert config.get(key, value) == value
    assert "corpus" not in config or config["corpus"].drop == ("secret",)
    assert "mix" not in config or config["mix"].alpha == 0.5
    assert (config.get("vocab_size") == 48000) == (command in ("train", "count"))
    assert (config.get("out") == "tok") == (command == "train" or (command, more) == ("count", ""))


def test_a_key_left_to_train_is_named_unless_it_is_set_elsewhere(taken):
    (warning,) = taken("prune", TRAINING, base="a").warnings
    assert "leaves out, vocab_size of" in warning
    assert not taken("prune", TRAINING + "commands.prune.vocab_size: 9", base="a", out="b").warnings
    with pytest.raises(UserError, match=r"needs base.*\n.*leaves base of"):
        taken("prune", "base: a\ncommands: {}")
    assert "new_tokens" in taken("train", "new_tokens: 5").warnings[0]


def test_a_file_of_one_commands_keys_is_taken_whole(taken):
    setup = taken("prune", TRAINING, "base: a\nvocab_size: 900\nout: b")
    assert (setup.config.vocab_size, setup.config.out, setup.warnings) == (900, "b", ())


@pytest.mark.parametrize(
    "own",
    [
        "commands: {prune: {vocab_size: 900, corpus: b}}",
        "commands.prune: {vocab_size: 900, corpus.path: b}",
        "commands:\n  prune.vocab_size: 900\n  prune.corpus: b\n  train:",
    ],
)
def test_own_keys_stand_between_the_shared_ones_and_the_command_line(taken, own):
    config = taken("prune", TRAINING + own, base="a").config
    assert (config.vocab_size, config.corpus.path, config.corpus.drop) == (900, "b", ("secret",))
    assert taken("prune", TRAINING + own, base="a", vocab_size=800).config.vocab_size == 800
    assert taken("train", TRAINING + own).config.vocab_size == 48000


def test_count_counts_what_train_will_want(taken):
    job = "corpus: data\ncommands: {train: {normalizer: nfc, counts: c, out: t}, count: {out: c}}"
    config = taken("count", job).config
    assert (config.normalizer.name, config.counts, config.out) == ("nfc", (), "c")


def test_a_command_can_do_without_the_corpus(taken):
    config = taken("extend", TRAINING + "commands.extend.corpus: null", base="a").config
    assert (config.corpus.path, config.corpus.drop, config.mix.alpha) == (None, (), 1)


def test_a_corpus_in_the_place_of_counts_keeps_the_patterns(taken):
    file = "counts: c\ncorpus: {path: data, drop: [secret]}"
    for command, keys in (("train", {}), ("extend", {"base": "a"})):
        assert taken(command, file, corpus="b", **keys).config.corpus.drop == ("secret",)


@pytest.mark.parametrize(
    ("keys", "sources"),
    [
        ({"corpus.sources.code": None}, ["web"]),
        ({"corpus.sources.code.max_bytes": 5}, ["web", "code"]),
        ({"corpus.sources.more.path": "m"}, ["web", "code", "more"]),
        ({"corpus.path": "other"}, []),
        ({"counts": None}, ["web", "code"]),
    ],
)
def test_without_its_counts_a_job_has_its_whole_corpus(taken, keys, sources):
    corpus = "corpus: {sources: {web: w, code: c}, dedup: lines, where: [a > 1]}\n"
    config = taken("train", corpus + "commands: {train: {counts: c}}", **keys).config
    assert config == taken("train", corpus, **keys).config
    assert (list(config.corpus.sources), config.corpus.dedup) == (sources, "lines")


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("vocab_sise: 5", "no key vocab_sise. Did you mean vocab_size"),
        ("corpus: {dorp: a}", "no key corpus.dorp"),
        ("commands: {prune: {new_tokens: 5}}", "commands.prune of .*no key new_tokens"),
        ("commands: {trian: {}}", "commands.trian.*Did you mean train"),
        ("commands: [train]", "commands must hold keys"),
        ("commands: {train: 5}", "commands.train must hold keys"),
    ],
)
def test_a_key_that_no_command_has_is_an_error_for_all(taken, text, mention):
    with pytest.raises(UserError, match=mention):
        taken("inspect", text)
