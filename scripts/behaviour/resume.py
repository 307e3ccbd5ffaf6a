"""The cases that span both checkouts: the old one is killed while counting, and the new goes on."""

import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from behaviour.checkouts import Checkout
from behaviour.comparison import differences
from behaviour.outputs import Recording, read_files
from behaviour.recorder import work_folder

_COUNT = "count corpus.path=shards threads=1 out=out"
COMMANDS = {
    "count-resume": _COUNT,
    "count-resume-with-keys": f"{_COUNT} recipe=bert corpus.group_by=lang corpus.column=text "
    "\"corpus.where=['score >= 2']\" \"corpus.drop=['[0-9]+']\" corpus.max_document_bytes=300",
}
_FINISHED = 3
# A shard is finished when its folder is renamed into `parts`. This dies just before the next is.
_KILLED_MIDWAY = f"""
import os, sys
from tokenloom.cli import main
finished = []
def watch(event, arguments):
    if event == "os.rename" and os.path.dirname(arguments[1]).endswith("/parts"):
        if len(finished) == {_FINISHED}:
            os.kill(os.getpid(), 9)
        finished.append(arguments[1])
sys.addaudithook(watch)
main(sys.argv[1:])
"""


def faults(name: str, old: Checkout, new: Checkout, inputs: Path, most_lines: int) -> list[str]:
    """Nothing if the resumed run recounts no finished shard, and writes what a plain run does."""
    with work_folder(inputs) as work:
        folder = work / "case"

        def run(checkout: Checkout, *program: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                [sys.executable, *program, *shlex.split(COMMANDS[name])],
                cwd=folder,
                env=checkout.environment(work) | {"HF_HUB_OFFLINE": "1"},
                capture_output=True,
                text=True,
            )

        def written() -> Recording:
            files = read_files(folder)
            return {part: text for part, text in files.items() if " shards/" not in part}

        shutil.copytree(work / "inputs/shards", folder / "shards")
        if (plain := run(new, "-m", "tokenloom")).returncode:
            return ["The plain run failed:", plain.stderr]
        expected = written()
        shutil.rmtree(folder / "out")
        if (killed := run(old, "-c", _KILLED_MIDWAY)).returncode != -signal.SIGKILL:
            return ["The old checkout was not killed midway:", killed.stdout, killed.stderr]
        if (resumed := run(new, "-m", "tokenloom")).returncode:
            return ["The resumed run failed:", resumed.stderr]
        if f"{_FINISHED} shards already counted" not in resumed.stdout:
            return ["The finished shards were counted again:", resumed.stdout]
        found = differences(expected, written(), most_lines)
        return ["The resumed run (+) is not the plain run (-).", *found] if found else []
