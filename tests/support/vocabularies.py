"""Models that the real sentencepiece trains. `scripts/compatibility` uses this too."""

from sentencepiece import SentencePieceTrainer

SENTENCEPIECE_OPTIONS = {
    "unigram": {},
    "bpe": {"model_type": "bpe"},
    "char": {"model_type": "char", "hard_vocab_limit": False},
    "as Llama 2": {
        "model_type": "bpe",
        "byte_fallback": True,
        "split_digits": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    },
    "own symbols": {
        "byte_fallback": True,
        "user_defined_symbols": ["\n", "<sep>", "ing"],
        "control_symbols": ["<cls>"],
        "pad_id": 3,
    },
    "lowercase, no prefix": {
        "model_type": "bpe",
        "normalization_rule_name": "nmt_nfkc_cf",
        "add_dummy_prefix": False,
        "user_defined_symbols": ["<sep>", "ing"],
    },
    "across words": {"split_by_whitespace": False, "unk_id": 2, "eos_id": 0, "bos_id": -1},
    "space as suffix": {"model_type": "bpe", "treat_whitespace_as_suffix": True},
}


def train_sentencepiece(path, lines, size, options):
    with path.open("wb") as file:
        SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=file,
            vocab_size=size,
            num_threads=1,
            minloglevel=2,
            **options,
        )
    return path
