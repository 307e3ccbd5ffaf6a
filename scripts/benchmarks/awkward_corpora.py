"""Time `count` on awkward corpora, each beside its plain case, and see its peak memory."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compare import measure

_LETTERS = "abcdefghijklmnopqrstuvwxyz"


def cases(home: Path) -> Iterator[tuple[str, dict[str, object]]]:
    """Write each corpus, and give its name and config."""
    draw = random.Random(0)
    words = ["".join(draw.choices(_LETTERS, k=draw.randint(2, 9))) for _ in range(20_000)]

    def text(length: int) -> str:
        return " ".join(draw.choices(words, k=length))

    for ending, form in (("txt", "%s"), ("jsonl", '{"text": "%s"}\n')):
        (folder := home / ending).mkdir()
        for number in range(20_000):
            (folder / f"{number}.{ending}").write_text(form % text(30))
        yield f"20,000 tiny .{ending} files", {"corpus": {"path": str(folder)}}

    # Each pattern matches somewhere, in one document of five.
    patterns = [rf"{word}-key-\d+" for word in words[:1000]]
    secrets = [f" {word}-key-7" for word in words[:1000]] + [""] * 4000
    draw.shuffle(secrets)
    path = home / "rows.jsonl"
    path.write_text("".join(json.dumps({"text": text(307) + each}) + "\n" for each in secrets))
    yield "10 MB", {"corpus": {"path": str(path)}}
    yield "10 MB, 1,000 drop patterns", {"corpus": {"path": str(path), "drop": patterns}}

    for megabytes in (45, 110):
        path.write_text(json.dumps({"text": text(153_000) * megabytes}))
        yield f"a record of {megabytes} MB, memory=800MB", {"corpus": str(path), "memory": "800MB"}
    path.write_text('{"text": "a", "b": [' + "{}," * 40_000_000 + "{}]}")
    yield "a record of 120 MB of {}", {"corpus": str(path)}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        for number, (name, config) in enumerate(cases(home)):
            (home / "config.yaml").write_text(json.dumps(config))
            keys = ["--config", str(home / "config.yaml"), f"out={home / str(number)}"]
            command = [sys.executable, "-m", "tokenloom", "count", *keys]
            seconds, peak = measure(command, may_refuse=name.startswith("a record"))
            outcome = "counted" if (home / str(number)).exists() else "refused"
            print(f"{name}: {outcome} in {seconds:.1f} s, {peak / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
