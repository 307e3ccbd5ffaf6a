"""Changes of vocabulary made by hand, to test the weights apart from the commands."""

import random
from dataclasses import replace

from tokenizers import Tokenizer, models

from tokenloom.adapt.change import Change
from tokenloom.adapt.weights.model import open_model
from tokenloom.adapt.weights.writer import verify_model, write_model
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import load_pretrained
from tokenloom.tokenizer.spec import TokenizerSpec


def model_in(folder, tokenizer):
    return open_model(Files(str(folder)), load_pretrained(tokenizer))


def texts(tokenizer):
    vocab = tokenizer.spec.backend().get_vocab()
    return sorted(vocab, key=vocab.get)


def change_to(base, tokens, pieces=None, *, roles=None, **more):
    """A vocabulary of `tokens`. Those that the base has keep their rows."""
    old = {text: index for index, text in enumerate(texts(base))}
    backend = Tokenizer(models.WordLevel({text: index for index, text in enumerate(tokens)}, "?"))
    roles = roles or {role: text for role, text in base.roles.items() if text in tokens}
    return Change(
        replace(base, spec=TokenizerSpec.from_backend(backend), size=len(tokens), roles=roles),
        kept={new: old[text] for new, text in enumerate(tokens) if text in old},
        pieces={n: (pieces or {}).get(t, ()) for n, t in enumerate(tokens) if t not in old},
        **more,
    )


def extended(base, pieces, **more):
    return change_to(base, [*texts(base), *pieces], pieces, **more)


def shuffled(base, keep=None, fixed=6):
    """The first `fixed` ids stay. With `keep`, only so many tokens do."""
    tokens = texts(base)
    rest = random.Random(0).sample(tokens[fixed:], (keep or len(tokens)) - fixed)
    return change_to(base, tokens[:fixed] + rest)


def apply(adaptable, change, out, multiple=None):
    out.mkdir()
    change.tokenizer.spec.backend().save(str(out / "tokenizer.json"))
    written = write_model(adaptable, change, out, pad_to_multiple_of=multiple, progress=Progress())
    verify_model(out)
    return written
