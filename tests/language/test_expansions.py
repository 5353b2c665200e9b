"""A library function is inferred once, and a copy of its code is what inference would write."""

import math

import numpy as np
import pytest
from support import agrees

import letrec
from letrec.infer import expansions, program


def repeats(a, b):
    x = a @ b + np.where(a > 0.5, a, b).sum(axis=0)
    y = b @ a + np.where(b > 0.5, b, a).sum(axis=0)
    return np.concatenate([x, y]).mean() + np.concatenate([y, y]).mean() + (a @ a).max()


def differs_in_constants(a, b):
    return a.sum(axis=0) + b.sum(axis=1) + np.clip(a, -0.0, 1)[0] + np.clip(b, 0.0, 1.0)[0]


def makes_lists(a, b):
    first, second = sorted(a[0]), sorted(b[0])
    second.append(None)
    return sum(first), len(second)


def catches(a, b):
    total = (a @ b).sum()
    try:
        total += (a @ b[:1]).sum()
    except ValueError:
        total += 1
    return total + (a @ b).sum()


def widens_a_list(a, b):
    items = [len(a)]
    before = max(items)
    items.append(b[0, 0] + 7)
    return before, max(items)


@pytest.mark.parametrize(
    "function", [repeats, differs_in_constants, makes_lists, catches, widens_a_list]
)
def test_copies_are_what_inference_writes(function, monkeypatch):
    args = tuple(np.random.default_rng(0).random((2, 3, 3)))
    agrees(function, "interpret", args)
    copied = letrec.jit(function).ir(*args, stage="infer")
    monkeypatch.setattr(expansions.Expander, "expand", expansions.Expander.run_function)
    assert letrec.jit(function).ir(*args, stage="infer") == copied


def test_an_error_in_a_copy_names_its_own_line():
    def second_fails(a, b):
        x = a @ a
        return x @ b

    with pytest.raises(ValueError, match="not aligned") as caught:
        letrec.jit(second_fails, target="interpret")(np.ones((2, 2)), np.ones((3, 3)))
    assert caught.traceback[-1].lineno + 1 == second_fails.__code__.co_firstlineno + 2


def test_a_copy_takes_a_small_part_of_the_steps(monkeypatch):
    def means(arrays):
        return sum([a.mean() for a in arrays])

    def steps(count):
        counted.clear()
        letrec.jit(means).ir((np.ones(3),) * count, stage="infer")
        return sum(counted)

    def note(*args):
        counted.append(args[3])
        count_steps(*args)

    counted, count_steps = [], program.Program.count_steps
    monkeypatch.setattr(program.Program, "count_steps", note)
    assert steps(11) < 3 * steps(1)


def nans_in_copies(x):
    return np.copysign(np.ones(2), math.nan), np.copysign(np.ones(2), -math.nan)


def nans_that_meet(x):
    return math.copysign(1.0, math.nan if x > 2 else -math.nan)


@pytest.mark.parametrize("function", [nans_in_copies, nans_that_meet])
def test_nans_of_two_signs_are_two_constants(function):
    agrees(function, "interpret", (1.0,), (3.0,))
