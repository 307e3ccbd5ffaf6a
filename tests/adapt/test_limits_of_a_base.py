"""`extend` keeps to the limits of `train`, and `prune` to its ban, also from one config file."""

import json
import re

import pytest

import tokenloom
from support.runs import backend, cli, manifest
from support.texts import SMALL, invented, write_jsonl
from tokenloom import UserError
from tokenloom.tokenizer.spec import TokenizerSpec

MORE = [*invented("th", 40), " Quixby" * 300]


def texts_of(folder):
    tokens = TokenizerSpec.read(folder / "tokenizer.json").ordinary_tokens.values()
    return {token.data.decode(errors="replace") for token in tokens}


@pytest.fixture(scope="module", params=["bpe", "unigram", "wordpiece"])
def base(train, request):
    return train(SMALL, model=request.param, vocab_size=800, engine="native").path


@pytest.fixture(scope="module")
def bpe(train):
    return train(SMALL, vocab_size=800).path


def test_extend_learns_within_the_limits(base, tmp_path):
    def new(name, **keys):
        keys |= {"base": base, "new_tokens": 150, "weights": False, "out": tmp_path / name}
        out = tokenloom.extend(MORE, **keys).path
        assert backend(out).get_vocab_size() == 950
        return texts_of(out) - texts_of(base)

    unwanted = re.compile("กข|xby|[^\ufffd]{4}").search
    assert {"กข", " Quixby"} <= new("free")
    limited = new("limited", ban=["กข"], model={"min_documents": 3, "max_token_characters": 3})
    assert list(filter(unwanted, limited)) == []


def test_extend_takes_the_other_limits_and_the_sets_of_words(bpe, train, tmp_path):
    keys = {"base": bpe, "weights": False, "overwrite": True, "out": tmp_path / "out"}
    out = tokenloom.extend(MORE, new_tokens=30, model={"max_token_length": 3}, **keys).path
    assert max(len(text) for text in texts_of(out) - texts_of(bpe)) <= 3
    with pytest.raises(UserError, match=r"new tokens within model\.min_frequency, not 300"):
        tokenloom.extend(MORE, new_tokens=300, model={"min_frequency": 200}, **keys)

    lender = train(MORE, vocab_size=400).path
    result = tokenloom.extend(tokens_from=lender, ban=["Qui", "the"], word_sets="line_ends", **keys)
    assert " Quixby" in texts_of(lender) and not any("Qui" in text for text in texts_of(out))
    assert len(backend(out).encode("\r\n").ids) == 1
    assert any("which extend keeps" in note for note in manifest(result)["notes"])


@pytest.mark.parametrize("size", [None, 700])
def test_prune_drops_what_is_banned_and_other_text_keeps_its_tokens(base, tmp_path, size):
    keys = {"base": base, "ban": ["bject"], "weights": False, "out": tmp_path / "out"}
    out = tokenloom.prune(SMALL if size else None, vocab_size=size, **keys).path
    banned = {text for text in texts_of(base) if "bject" in text}
    assert banned and not banned & texts_of(out)
    assert backend(out).get_vocab_size() == (size or 800 - len(banned))
    assert backend(out).decode(backend(out).encode("an object").ids) == "an object"
    if not size:
        assert texts_of(out) == texts_of(base) - banned


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ban": ["^x$"]}, "matches 'x', needed for the alphabet"),
        ({"ban": ["pad"]}, "needed for special and added tokens"),
        ({"ban": ["bject"], "keep": ["object"]}, "needed for keep"),
        ({"ban": ["zzzz"]}, "matches no token"),
        ({"ban": ["bject"], "vocab_size": 799, "corpus": "nowhere"}, "leaves fewer than"),
    ],
)
def test_prune_refuses_a_ban_that_cannot_hold(bpe, tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        tokenloom.prune(base=bpe, weights=False, out=tmp_path / "out", **keys)


def test_one_file_gives_its_limits_to_every_command(bpe, tmp_path):
    write_jsonl(tmp_path / "more.jsonl", MORE)
    own = {"base": str(bpe), "weights": False}
    job = {
        "corpus": {"path": "more.jsonl", "dedup": "documents"},
        "ban": ["กข", "bject"],
        "model": {"name": "bpe", "min_documents": 3},
        "commands": {
            "extend": own | {"new_tokens": 99},
            "prune": own,
            "train": {"vocab_size": 400},
        },
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    for command in ("train", "extend", "prune"):
        done = cli(command, "--config", "job.yaml", f"out={command}", cwd=tmp_path, check=True)
        assert "leaves" not in done.stderr
        texts = texts_of(tmp_path / command) - (texts_of(bpe) if command == "extend" else set())
        assert list(filter(re.compile("กข|bject|xby").search, texts)) == []
    done = cli("train", "--config", "job.yaml", "model=wordpiece", "out=w", cwd=tmp_path)
    assert "discards the config's model.min_documents" in done.stderr
