"""Run llama.cpp's converter with our vocabulary in place of the one that it would derive.

The converter knows a split by the ids of a test text, so it stops at any new or changed tokenizer.
This is a script: `run_converter.py SCRIPT VOCABULARY.gguf MARK VERSION SIZE_MARK ARGUMENT…`.
"""

import importlib
import sys
from pathlib import Path
from typing import Any


def main(script: str, vocabulary: str, mark: str, version: str, size_mark: str, *rest: str) -> None:
    sys.path.insert(0, str(Path(script).parent))
    converter: Any = importlib.import_module(Path(script).stem)
    gguf = converter.gguf
    fields = gguf.GGUFReader(vocabulary).fields
    add_architecture, write_header = (
        gguf.GGUFWriter.add_architecture,
        gguf.GGUFWriter.write_header_to_file,
    )

    def with_marks(writer: Any) -> None:
        add_architecture(writer)
        writer.add_uint32(mark, int(version))
        writer.add_uint64(size_mark, 0)

    def with_vocabulary(writer: Any, *arguments: object, **options: object) -> None:
        for name, field in fields.items():
            if name.startswith("tokenizer."):
                writer.add_key_value(name, field.contents(), *field.types)
        write_header(writer, *arguments, **options)

    def initialize(model: Any, *arguments: object, **options: object) -> None:
        type(model).set_vocab = lambda self: None
        original(model, *arguments, **options)

    original, converter.ModelBase.__init__ = converter.ModelBase.__init__, initialize
    gguf.GGUFWriter.add_architecture = with_marks
    gguf.GGUFWriter.write_header_to_file = with_vocabulary
    sys.argv = [script, *rest]
    converter.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
