"""Random recursions at many points, against CPython and unbatched gradients.

`LETREC_EVALUATORS=n` tries the first n.
"""

import os

import numpy as np
import pytest
from batching import evaluators
from scripts import load
from support import outcome

import letrec

SEEDS = range(int(os.environ.get("LETREC_EVALUATORS", 4)))


def assert_close(got, want):
    assert got[0] == want[0]
    if want[0] == "raised":
        assert got[1] is want[1]
    else:
        found, wanted = (letrec.ravel(result[1])[0] for result in (got, want))
        np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_lanes_change_neither_values_nor_gradients(seed, tmp_path):
    path = tmp_path / f"evaluator_{seed}.py"
    path.write_text(evaluators.program(seed))
    module, rng = load(path), np.random.default_rng(seed)
    compiled = letrec.jit(module.run, target="interpret")
    gradient = letrec.grad(module.run, argnums=(0, 1, 2))
    across, alone = (letrec.jit(gradient, target="interpret", batch=b) for b in (True, False))
    for count, spread, depth in [(70, 1, 2), (100, 2, 1)]:
        weights, rows = rng.uniform(-1, 1, 4), rng.uniform(-1, 1, (count, 3))
        args = weights, rng.uniform(-spread, spread, count), rows, module.grow(rng, depth)
        assert_close(outcome(compiled, args), outcome(module.run, args))
        assert_close(outcome(across, args), outcome(alone, args))
