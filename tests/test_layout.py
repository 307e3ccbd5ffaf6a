import ast
import importlib
import pkgutil
from pathlib import Path

import tokenloom

ORDER = [
    *("errors", "runtime", "config", "tokenizer", "protocol", "pretrained", "corpus", "scan"),
    *("counts", "encode", "trainers", "measure", "folder", "export", "hub", "adapt", "modelling"),
    *("views", "commands", "api", "cli", "__init__", "__main__"),
]


def test_each_part_imports_only_from_those_above_it():
    package = Path(tokenloom.__file__).parent
    for file in package.rglob("*.py"):
        part = file.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tokenloom."):
                assert ORDER.index(node.module.split(".")[1]) <= ORDER.index(part), file


def test_no_subpackage_hides_a_public_function():
    for part in pkgutil.iter_modules(tokenloom.__path__):
        if part.ispkg:
            importlib.import_module(f"tokenloom.{part.name}")
    assert [name for name in tokenloom.__all__ if not callable(getattr(tokenloom, name))] == []
