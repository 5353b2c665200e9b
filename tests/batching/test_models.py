"""Batched code gives what CPython gives, with far fewer products."""

import numpy as np
import pytest
from batching import models
from support import agrees

import letrec

each_model = pytest.mark.parametrize(
    ("loss", "data"), models.MODELS, ids=[loss.__name__ for loss, _ in models.MODELS]
)


def slope(loss, p, data, direction, step=1e-6):
    below, above = (
        loss({name: p[name] + shift * direction[name] for name in p}, data)
        for shift in (-step, step)
    )
    return (above - below) / (2 * step)


def inner(a, b):
    return sum(np.vdot(a[name], b[name]) for name in a)


@pytest.mark.slow
@each_model
def test_products_are_batched(loss, data, products):
    rng = np.random.default_rng(1)
    args = models.parameters(rng), data(rng, 40)
    agrees(loss, "interpret", args)
    vectors = sum(a[0] if b == (10, 10) or b == (20, 20) else b[1] for a, b in products)
    assert len(products) < vectors / 8


@pytest.mark.slow
@each_model
def test_values_and_gradients_on_inputs_of_every_size(loss, data):
    rng = np.random.default_rng(2)
    compiled, p, direction = letrec.value_and_grad(loss), *map(models.parameters, [rng, rng])
    many = data(rng, 30)
    for given in (many, many[:1], many[:2], data(rng, 200), []):
        value, gradient = compiled(p, given)
        assert value == pytest.approx(loss(p, given), rel=1e-11)
        assert inner(gradient, direction) == pytest.approx(slope(loss, p, given, direction), 1e-5)
