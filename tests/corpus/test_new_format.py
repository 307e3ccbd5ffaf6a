"""A corpus format is one source file and one line in the table."""

import gzip
import subprocess
import sys

import pytest

from support.extension import ProjectCopy
from support.runs import assert_user_error, table

READER = '''"""Lines of `language|text`."""

from tokenloom.corpus.faults import BrokenInput
from tokenloom.corpus.files import as_stream, utf8_blocks


def read_bars(part, rules, faults, on_read):
    with utf8_blocks(part.file, rules.encoding, on_read) as blocks:
        for number, line in enumerate(as_stream(blocks), 1):
            language, bar, text = line.decode().strip().partition("|")
            if bar:
                yield number, {"language": language, "text": text}
            else:
                faults.report(BrokenInput("the line has no bar"), number)
'''
ENTRY = '    CorpusFormat("bars", (".bars",), "rows", "bars.read_bars"),'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = ProjectCopy(tmp_path_factory.mktemp("project"))
    project.add_file("corpus/formats/bars.py", READER)
    project.add_line("corpus/formats/table.py", ENTRY, after='CorpusFormat("arrow"')
    return project


def test_the_help_lists_it(project):
    shown = " ".join(project.run("train", "--help").stdout.split())
    assert "text, jsonl, json, csv, tsv, parquet, arrow, bars" in shown
    assert_user_error(project.run("count", "corpus.format=barz"), "Did you mean bars?")


def test_a_folder_is_read_by_its_ending_with_compression_groups_and_filters(project, tmp_path):
    (tmp_path / "a.bars").write_text("en|one two\nfr|un\n")
    (tmp_path / "b.bars.gz").write_bytes(gzip.compress(b"de|eins\nen|one\n"))
    keys = ["corpus.group_by=language", 'corpus.where=["language != fr"]', "out=counts"]
    done = project.run("count", f"corpus.path={tmp_path}", *keys)
    assert done.returncode == 0, done.stderr
    assert table(project.root / "counts") == {
        ("en", "one"): 2,
        ("en", " two"): 1,
        ("de", "eins"): 1,
    }


def test_it_is_chosen_by_name_and_its_faults_are_placed(project, tmp_path):
    (tmp_path / "a.txt").write_text("en|one\ntwo\n")
    done = project.run("count", f"corpus.path={tmp_path}/a.txt", "corpus.format=bars", "out=bad")
    assert_user_error(done, "a.txt:2: the line has no bar", "corpus.on_error=skip")


@pytest.mark.fast
def test_the_table_needs_no_heavy_import():
    script = """
import sys
import tokenloom.corpus.formats.table
print(*filter(sys.modules.get, ["numpy", "pyarrow", "rich", "transformers"]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
