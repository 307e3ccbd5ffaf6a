import pytest

from tokenloom.commands.configure import configure

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("keys", "idle"),
    [
        ({"chat": {"append_only": True, "tools": True}}, ["chat.tools", "chat.append_only"]),
        ({"chat": {"name": "qwen3", "append_only": True}}, []),
        ({"recipe": "bert", "pre_tokenizer.trim_offsets": True}, ["pre_tokenizer.trim_offsets"]),
        ({"recipe": "bert"}, []),
    ],
)
def test_a_switch_that_does_nothing_is_named(keys, idle):
    assert [warning.split()[0] for warning in configure("train", None, keys).warnings] == idle


@pytest.mark.parametrize(("later", "warned"), [(["b"], True), (["b", "a"], False), (None, True)])
def test_a_later_layer_that_loses_a_drop_pattern_is_named(tmp_path, later, warned):
    (tmp_path / "a.yaml").write_text("corpus: {drop: [a]}")
    setup = configure("train", tmp_path / "a.yaml", {"corpus": {"drop": later}})
    assert any("corpus.drop" in warning for warning in setup.warnings) == warned


def test_a_method_that_discards_the_limit_of_a_recipe_is_named():
    (warning,) = configure("train", None, {"recipe": "balanced", "model": "bpe"}).warnings
    assert "discards the config's model.min_documents" in warning
    assert not configure("train", None, {"recipe": "balanced"}).warnings
