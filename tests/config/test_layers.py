import hydra
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenloom import UserError
from tokenloom.commands.configure import configure
from tokenloom.commands.table import COMMANDS
from tokenloom.config import groups
from tokenloom.config.files import dump_config, stored_config
from tokenloom.config.groups import CONF


@pytest.fixture
def layered(tmp_path):
    def build(yaml="", **keys):
        # The name of the packaged file, which plain Hydra would take instead.
        (tmp_path / "train.yaml").write_bytes(yaml if isinstance(yaml, bytes) else yaml.encode())
        return configure("train", tmp_path / "train.yaml", keys).config

    return build


def test_without_keys_the_groups_give_the_schemas_defaults(layered):
    config, schema = layered(), COMMANDS["train"].keys()
    for group in ("normalizer", "model", "chat"):
        assert getattr(config, group) == getattr(schema, group)
    assert config.pre_tokenizer.name == schema.pre_tokenizer.name


def test_recipe_is_under_the_file_which_is_under_the_keys(layered):
    file = "recipe: llama3\nvocab_size: 500\nspecials: {pad: <p>, bos: <b>}"
    config = layered(file, specials={"bos": "<c>"})
    assert (config.pre_tokenizer.name, config.vocab_size) == ("llama3", 500)
    assert (config.specials.add_bos, config.specials.pad, config.specials.bos) == (
        True,
        "<p>",
        "<c>",
    )
    assert layered("pre_tokenizer: o200k", recipe="llama3").pre_tokenizer.name == "o200k"


def test_a_groups_name_means_the_same_everywhere(layered):
    forms = [
        layered("model: unigram"),
        layered("model: {name: unigram}"),
        layered("model.name: unigram"),
        layered(model="unigram"),
    ]
    assert {(config.model.name, config.model.alphabet) for config in forms} == {
        ("unigram", "chars")
    }


def test_choosing_a_group_discards_the_lower_keys_under_it(layered):
    file = "recipe: llama2\nmodel: {min_frequency: 5}\npre_tokenizer: {pattern: x}"
    kept = layered(file).model
    assert (kept.min_frequency, kept.max_token_length) == (5, 16)
    fresh = layered(file, model="bpe", pre_tokenizer="gpt2")
    assert fresh.model == COMMANDS["train"].keys().model
    assert fresh.pre_tokenizer.pattern.startswith("'s|")


def test_a_choice_discards_its_rival(layered):
    assert layered("counts: gone", corpus={"path": "x"}).counts == ()
    assert layered("base: gone", recipe="gpt2").base is None
    assert layered("mix: {weights: {a: 1}}", mix={"alpha": 0.5}).mix.weights == {}
    assert layered("corpus: {sources: {a: x}}", corpus={"path": "y"}).corpus.sources == {}
    assert layered("thinning: 4", memory="2GB").thinning is None
    with pytest.raises(UserError, match="Keep one"):
        layered(recipe="gpt2", base="gpt2")
    with pytest.raises(UserError, match="Keep one"):
        layered(counts="x", corpus={"path": "y"})


def test_sources_inherit_all_but_the_byte_limit(layered):
    corpus = layered(
        "corpus: {column: body, max_bytes: 1MB, group_by: lang, sources: "
        "{a: {path: x}, b: {path: y, column: text, group: g}, c: z}}",
        corpus={"sources": {"c": None}},
    ).corpus
    a, b = corpus.sources.values()
    assert (a.column, a.group_by, a.max_bytes) == ("body", "lang", None)
    assert (b.column, b.group, b.group_by) == ("text", "g", None)


def test_yaml_guesses_no_types(layered):
    config = layered("corpus: {path: 2024_01, name: no, revision: 1.10}\nmix: {weights: {no: 1}}")
    assert (config.corpus.path, config.corpus.name) == ("2024_01", "no")
    assert (config.corpus.revision, config.mix.weights) == ("1.10", {"no": 1})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(layered, encoding):
    text = "specials:\r\n  pad: <é>\r\nmodel:\r\n  min_frequency: 2\r\nmix:\r\n"
    assert layered(text.encode(encoding)) == layered(
        specials={"pad": "<é>"}, model={"min_frequency": 2}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\n\tb: 2", "line 2"),
        ("vocab_size: 1\nvocab_size: 2", "line 2.*twice"),
        ("- a", "must hold keys"),
        ("version: 2", "Upgrade"),
        ("specials: {mask: [MASK]}", "specials.mask takes text"),
        ("pad: é".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_broken_file_is_named(layered, text, message):
    with pytest.raises(UserError, match=message):
        layered(text)


_tricky = st.sampled_from(["none", "null", "~", "true", "${x}", "???", "1", "a\x85b", " a ", "<<"])


@settings(max_examples=25)
@given(st.lists(_tricky | st.text(min_size=1), min_size=1, max_size=6))
def test_a_stored_config_reads_back_as_it_was(tmp_path_factory, texts):
    keys = {
        "specials": {"extra": texts, "pad": texts[0], "image": "<i>"},
        "mix": {"weights": dict.fromkeys(texts, 0.1)},
        "normalizer": {"steps": [{"type": "Prepend", "prepend": texts[-1]}]},
        "corpus": {"column": "a", "sources": {"x": {"path": "a/b", "column": None, "group": "g"}}},
    }
    config = configure("train", None, keys).config
    file = tmp_path_factory.mktemp("config") / "config.yaml"
    file.write_bytes(dump_config(stored_config(config)).encode())
    assert configure("train", file, {}).config == config


def test_a_stored_config_holds_no_credentials(layered):
    urls = ["https://me:secret@host/a.jsonl?token=secret", "zip://a::sftp://me:secret@host/b.zip"]
    stored = stored_config(layered(corpus={"path": urls}))
    assert stored["corpus"]["path"] == ["https://host/a.jsonl", "zip://a::sftp://host/b.zip"]


def test_it_works_inside_another_hydra_application(layered):
    with hydra.initialize_config_dir(str(CONF / "model"), version_base="1.3"):
        groups._compose.cache_clear()
        assert layered(model="unigram").model.name == "unigram"
        assert hydra.compose("bpe").name == "bpe"
