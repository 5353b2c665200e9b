"""Random models and forests, batched against unbatched. `LETREC_MODELS=n` tries the first n."""

import os

import numpy as np
import pytest
from batching import generator, models
from scripts import load

import letrec

SEEDS = range(int(os.environ.get("LETREC_MODELS", 4)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_batched_code_agrees_with_unbatched(seed, tmp_path):
    path = tmp_path / f"model_{seed}.py"
    path.write_text(generator.model(seed))
    loss, rng = load(path).loss, np.random.default_rng(seed)
    p, forest = models.parameters(rng), models.rose_forest(rng, 16)
    batched, plain = (
        letrec.jit(letrec.value_and_grad(loss), target="interpret", batch=batch)
        for batch in (True, False)
    )
    for trees in (forest, forest[:1], [models.Tree(3, [])], []):
        (value, gradient), (_, wanted) = batched(p, trees), plain(p, trees)
        assert value == pytest.approx(loss(p, trees), rel=1e-10)
        for name in wanted:
            np.testing.assert_allclose(gradient[name], wanted[name], rtol=1e-8, atol=1e-11)
