"""Random indices, read and written, against NumPy."""

import random

import pytest
from library.harness import EXHAUSTIVE, Case, check_values

import letrec

_KEYS = [
    "0",
    "-1",
    "k",
    ":",
    "1:",
    "::-1",
    "k::-2",
    ":-k",
    "None",
    "...",
    "[1, 0]",
    "j[1]",
    "j % 2",
]
_MASKS = ["b[:2]", "b[:3]", "b[1:]", "mask"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(400 if EXHAUSTIVE else 8))
def test_random_index(seed):
    choose = random.Random(seed)
    while True:
        key = ", ".join(choose.choices(_KEYS + _MASKS, k=choose.randint(2, 4)))
        case = Case(f"old = t[{key}] * 1; t[{key}] = -old; old, t[{key}], t", ("hollow", "empty"))
        try:
            case.function(*case.arguments())
        except IndexError:
            continue
        break
    check_values(case, letrec.jit(case.function, target="interpret"))
