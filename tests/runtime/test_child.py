"""The real child process, which other tests replace with a plain call."""

import importlib

import pytest

from tokenloom import UserError
from tokenloom.runtime.budget import plan_budget
from tokenloom.runtime.child import Child


def test_a_users_error_comes_back_as_one(real_child):
    with Child() as child, pytest.raises(UserError, match="too small"):
        child.call(plan_budget, 1, 1)


def test_torch_is_out_of_reach_and_a_crash_shows_its_cause(real_child):
    with Child() as child, pytest.raises(RuntimeError, match="import of torch halted"):
        child.call(importlib.import_module, "torch")
