"""Every case, by name. A case is a few steps, as `behaviour.steps` reads them.

It runs in an empty folder of its name, where `in/` holds the inputs. To read the output of an
earlier case, it names `../CASE/out`.
"""

import re
from collections.abc import Iterable

from behaviour.cases import adapt, corpus, deliver, measure, python, train, usage

CASES: dict[str, tuple[str, ...]] = {}
for _area in (usage, train, corpus, measure, adapt, deliver, python):
    for _name, *_steps in _area.cases():
        assert _name not in CASES, f"two cases are named {_name}"
        CASES[_name] = tuple(_steps)


def with_needs(names: Iterable[str]) -> list[str]:
    """These cases and those whose outputs they read, in the order to run them."""
    wanted = set(names)
    for name in reversed(CASES):
        if name in wanted:
            wanted.update(re.findall(r"\.\./([\w.-]+)/", " ".join(CASES[name])))
    return [name for name in CASES if name in wanted]
