"""What is read from a model's configs, however they are nested."""

import pytest

from tokenloom.pretrained.config import stated_ids, stated_rows

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("part", ["text_config", "llm_config", "language_config", "decoder"])
def test_the_language_models_size_and_the_top_levels_ids_count_first(part):
    inner = {"vocab_size": 448, "eos_token_id": 1, "bos_token_id": 0}
    config = {"vocab_size": 9, "eos_token_id": [2, 3], "bos_token_id": None, part: inner}
    assert stated_rows(config) == stated_rows({"thinker_config": config | {"vocab_size": None}})
    assert stated_rows(config) == 448
    assert stated_ids(config, "eos_token_id") == [2, 3]
    assert stated_ids(config, "bos_token_id") == [0]


def test_the_vocabulary_of_another_part_is_not_the_models():
    config = {"audio_config": {"vocab_size": 2048, "eos_token_id": 1}}
    assert stated_rows(config) is None and stated_ids(config, "eos_token_id") == []
