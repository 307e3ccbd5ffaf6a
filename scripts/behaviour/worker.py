"""Imports one checkout once, then runs each case that it is sent in a fork of itself."""

import faulthandler
import json
import os
import pickle
import shutil
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from behaviour import interpreter
from behaviour.hub import TOKEN, Hub
from behaviour.outputs import Recording, read_files, without_places
from behaviour.steps import run_steps

_MOST_SECONDS_A_CASE = 900


def main(checkout: Path) -> None:
    work, hub = Path.cwd(), Hub()
    os.environ.update(HF_ENDPOINT=hub.url, HF_TOKEN=TOKEN)  # read when the client is imported
    places = {str(work): "<work>", str(checkout): "<checkout>", hub.url: "<hub>"}
    with interpreter.serving(work / "socket"):
        _import_everything(checkout)
        print("ready", flush=True)
        for line in sys.stdin:
            name, steps = json.loads(line)
            recording = _run_case(work / name, steps, hub)
            (work / "recording").write_bytes(pickle.dumps(without_places(recording, places)))
            shutil.rmtree(os.environ["HF_HOME"], ignore_errors=True)
            print(work / "recording", flush=True)
    os._exit(0)  # tearing torch down takes seconds


def _import_everything(checkout: Path) -> None:
    import numba

    import tokenloom

    if not Path(tokenloom.__file__).is_relative_to(checkout / "pipeline"):
        sys.exit(f"tokenloom was imported from {tokenloom.__file__}, not from {checkout}.")
    numba.njit(lambda: 0)()  # Numba sets itself up on its first call
    interpreter.import_ahead(
        *("datasets", "pandas", "hydra", "gguf", "accelerate", "rich.progress"),
        *("matplotlib.figure", "matplotlib.backends.backend_svg"),
        "transformers.models.llama.modeling_llama",
    )


def _run_case(folder: Path, steps: Sequence[str], hub: Hub) -> Recording:
    folder.mkdir()
    (folder / "in").symlink_to("../inputs")
    printed = folder.with_name("printed")
    printed.write_bytes(pickle.dumps({}))
    if not (child := os.fork()):
        try:
            faulthandler.dump_traceback_later(_MOST_SECONDS_A_CASE, exit=True, file=os.dup(2))
            os.chdir(folder)
            hub.serve(folder)
            printed.write_bytes(pickle.dumps(run_steps(steps)))
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    crash = {"steps": f"The process died with {status}."} if status else {}
    return crash | pickle.loads(printed.read_bytes()) | read_files(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
