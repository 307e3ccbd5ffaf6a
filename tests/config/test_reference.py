import inspect
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import tokenloom
from tokenloom.commands.table import COMMANDS

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_function_takes_the_keys_of_its_command(command):
    parameters = inspect.signature(getattr(tokenloom, command)).parameters
    (typed,) = get_args(parameters["keys"].annotation)
    taken = {*typed.__annotations__, *parameters} - {"data", "config", "keys"}
    assert taken == {field.name for field in fields(COMMANDS[command].keys)}


def test_the_reference_is_what_the_schema_gives():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/keys.py"], text=True)
    assert (ROOT / "docs/keys.md").read_text("utf-8") == written
