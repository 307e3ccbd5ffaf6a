"""Encode in another environment: `encode.py LIBRARY JOB.json ANSWER.json`."""

import json
import sys
from importlib.metadata import version
from pathlib import Path


def transformers(folder: str, job: dict) -> dict:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    answer = {"ids": tokenizer(job["texts"]).input_ids}
    if tokenizer.chat_template:
        answer["chat"] = tokenizer.apply_chat_template(
            job["messages"], add_generation_prompt=True, return_dict=True
        ).input_ids
    return answer


def tokenizers(folder: str, job: dict) -> dict:
    from tokenizers import Tokenizer

    compiled = Tokenizer.from_file(f"{folder}/tokenizer.json").compile()
    return {"ids": [list(compiled.encode(text).ids) for text in job["texts"]]}


if __name__ == "__main__":
    library, job_file, answer_file = sys.argv[1:]
    job, answers = json.loads(Path(job_file).read_bytes()), []
    for folder in job["folders"]:
        try:
            answers.append(globals()[library](folder, job))
        except Exception as error:
            answers.append({"error": str(error)})
    Path(answer_file).write_text(json.dumps({"version": version(library), "answers": answers}))
