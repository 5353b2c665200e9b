"""Ordinary programs from many fields, written with no thought for a compiler.

Each has `main`, `inputs()` with its calls, and `WRT` with the positions to differentiate.
"""

import importlib
from pathlib import Path

import numpy as np
import pytest
from support import agrees, assert_same, outcome

import letrec

NAMES = sorted(path.stem for path in Path(__file__).with_name("samples").glob("*.py"))
NATIVE = ["epidemic_seir", "pharmacology_doses", "survival_cox"]


def floats(value):
    leaves = []
    letrec.tree_map(lambda leaf: leaves.append(np.ravel(leaf)), value)
    return np.concatenate(leaves)


def check_slope(program, gradient, args):
    """Hold the gradient against central differences in one random direction."""
    rng = np.random.default_rng(0)
    point = [args[i] for i in program.WRT]
    direction = letrec.tree_map(lambda x: x * rng.normal(size=np.shape(x) or None), point)

    def moved(step):
        shifted = letrec.tree_map(lambda x, d: x + step * d, point, direction)
        changed = dict(zip(program.WRT, shifted, strict=True))
        return program.main(*(changed.get(i, arg) for i, arg in enumerate(args)))

    value, found = gradient(*args)
    assert_same(value, program.main(*args))
    want = (moved(1e-6) - moved(-1e-6)) / 2e-6
    assert floats(found) @ floats(direction) == pytest.approx(want, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, "interpret") for name in NAMES] + [(name, "native") for name in NATIVE],
)
def test_value_and_gradient(name, target):
    program = importlib.import_module(f"programs.samples.{name}")
    agrees(program.main, target, *program.inputs())
    gradient = letrec.jit(letrec.value_and_grad(program.main, program.WRT), target=target)
    returning = [args for args in program.inputs() if outcome(program.main, args)[0] == "returned"]
    assert returning
    for args in returning:
        check_slope(program, gradient, args)
