"""An export format is one source file and one line in the table."""

from pathlib import Path

from support.extension import ProjectCopy
from support.runs import assert_user_error, backend

STORED = Path(__file__).parents[1] / "stored/version-1/tokenizer"
SOURCE = """
from tokenloom.export.format import Export, ExportFormat


def plan(tokenizer, files):
    lines = ["# tokenloom", *(token.spelling for token in tokenizer.spec.tokens.values())]
    return Export(lambda path: path.write_text("\\n".join(lines)), tokenizer.size)


def is_ours(path):
    return path.read_text().startswith("# tokenloom")


LINES = ExportFormat("lines", "people", plan, is_ours)
"""


def test_a_new_export_format_works_on_the_command_line(tmp_path):
    project = ProjectCopy(tmp_path)
    project.add_file("export/lines.py", SOURCE)
    project.add_line("export/formats.py", '    "lines:LINES",', after='"hf:HF"')

    assert "hf, lines" in " ".join(project.run("export", "--help").stdout.split())
    assert_user_error(project.run("export", "tokenizer=a", "format=line"), "Did you mean lines?")

    command = ("export", f"tokenizer={STORED}", "format=lines", "out=tok.lines")
    assert "tokens for people" in project.run(*command).stdout
    vocabulary = backend(STORED).get_vocab()
    written = (tmp_path / "tok.lines").read_text().split("\n")[1:]
    assert written == sorted(vocabulary, key=vocabulary.get)
    assert_user_error(project.run(*command), "overwrite=true")
