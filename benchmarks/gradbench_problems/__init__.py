"""GradBench's twelve problems, a module each.

A module has `FUNCTIONS` by their names in the protocol, the value first. `read(input)` gives their
arguments, and `write(name, result)`, if there is one, the output. `example(rng, size)` makes up an
input, of a middle size by default.
"""

from importlib import import_module
from types import ModuleType

NAMES = (
    "hello", "llsq", "lse", "det", "ode", "gmm", "kmeans", "lstm", "ba", "ht", "particle", "saddle",
)  # fmt: skip


def load(name: str) -> ModuleType:
    if name not in NAMES:
        raise ValueError(f"there is no problem {name!r}, only {', '.join(NAMES)}")
    return import_module(f"{__name__}.{name}")
