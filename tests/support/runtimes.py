"""Encode with the real runtimes of the exports. `scripts/compatibility` uses this too."""

import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs/export.md"


def from_the_manual(words):
    """The block of Python that has these words in it."""
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    return next(block for block in blocks if words in block)


def load_encoding(path):
    names = {}
    exec(from_the_manual("def load_encoding"), names)
    return names["load_encoding"](str(path))


def tiktoken_ids(path, texts):
    encoding = load_encoding(path)
    return [encoding.encode(text, allowed_special="all") for text in texts]


def llama_tokenize(path, text, *options):
    command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", *options]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"llama-tokenize exits with {done.returncode}: {done.stderr[-300:]}")
    return json.loads(done.stdout)


def llama_ids(path, texts, backend):
    """One process for all of `texts`, which a special token of `backend` keeps apart."""
    added = backend.get_added_tokens_decoder()
    separator_id = next(i for i, t in added.items() if t.special and "unk" not in t.content.lower())
    separator = added[separator_id].content
    ids = iter(llama_tokenize(path, separator.join(texts), "--no-bos"))
    rows = []
    for text in texts:
        rows.append([])
        inner = text.count(separator)
        for index in ids:
            if index == separator_id and (inner := inner - 1) < 0:
                break
            rows[-1].append(index)
    return rows


@contextmanager
def served(model, *more):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def post(route, **body):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", route, json.dumps(body))
        return json.loads(connection.getresponse().read())

    options = ["--host", "127.0.0.1", "--port", str(port), "--no-warmup", "--threads", "1"]
    log = model.with_suffix(".log")
    with log.open("wb") as output:
        server = subprocess.Popen(["llama-server", "-m", model, *options, *more], stderr=output)
    try:
        for _ in range(1200):
            assert server.poll() is None, log.read_text()
            with suppress(ConnectionError):
                if "tokens" in post("/tokenize", content=""):
                    break
            time.sleep(0.05)
        yield post
    finally:
        server.kill()
        server.wait()


def runtime_ids(format, path, texts, backend):
    """The ids that the real runtime of an export gives."""
    if format == "gguf":
        return llama_ids(path, texts, backend)
    if format == "tiktoken":
        return tiktoken_ids(path, texts)
    if format == "sentencepiece":
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(str(path)).encode(texts, num_threads=1)
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(path)(texts, add_special_tokens=False).input_ids
