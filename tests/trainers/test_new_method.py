"""A method is one source file, one line in the table and one YAML file."""

from support.extension import ProjectCopy
from support.runs import assert_user_error, backend, manifest

SOURCE = """
from dataclasses import dataclass

from tokenloom.config.schema import ModelConfig, key
from tokenloom.trainers.method import Method, Vocabulary


@dataclass(frozen=True)
class PrefixKeys(ModelConfig):
    letters: int = key(3, "how many letters of each word to keep", low=2)


def train_prefixes(words, request):
    texts = [word.decode() for word in words.texts.to_pylist()]
    alphabet = sorted(set("".join(texts)))
    prefixes = {text[: request.model.letters] for text in texts} - set(alphabet)
    tokens = [*alphabet, *sorted(prefixes)]
    return Vocabulary(tokens, scores=dict.fromkeys(tokens, -1.0))


PREFIXES = Method(
    "prefixes", train_prefixes, PrefixKeys, stored_as="Unigram", caveats=("It is a toy.",)
)
"""


def test_a_new_method_works_on_the_command_line(tmp_path):
    project = ProjectCopy(tmp_path)
    project.add_file("trainers/prefixes.py", SOURCE)
    project.add_line("trainers/methods.py", '    "prefixes:PREFIXES",', after='"baselines:BYTE"')
    project.add_file(
        "conf/model/prefixes.yaml", "name: prefixes\nalphabet: chars\nbyte_fallback: false\n"
    )
    (tmp_path / "corpus.txt").write_text("harbour lantern")

    shown = " ".join(project.run("train", "--help").stdout.split())
    assert "pathpiece, prefixes, sage" in shown
    assert "model.letters=3 how many letters of each word to keep" in shown
    assert_user_error(project.run("train", "model=prefixes", "model.letters=1"), "at least 2")

    done = project.run(
        "train", "corpus.path=corpus.txt", "model=prefixes", "model.letters=4", "out=tok"
    )
    assert done.returncode == 0, done.stderr
    assert backend(tmp_path / "tok").encode("harbour").tokens == ["harb", "o", "u", "r"]
    assert "It is a toy." in manifest(tmp_path / "tok")["limits"]


def test_another_methods_keys_get_a_note(train):
    model = {"transition": 0.3, "window": 5, "pooled_merges": 2, "min_frequency": 2}
    notes = manifest(train(["red green"] * 3, model=model).path)["notes"]
    assert [note for note in notes if note.startswith("Only")] == [
        "Only superbpe uses model.transition.",
        "Only parity_bpe uses model.pooled_merges and model.window.",
    ]
