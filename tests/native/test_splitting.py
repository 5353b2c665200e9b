"""A function that is cut into pieces does what it did whole."""

import math
import traceback

import numpy as np
import pytest
from support import agrees

import letrec
from letrec.transforms import splitting


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    sizes = {"SHORTEST": 3, "_LONGEST": 12, "_TOO_LONG": 20, "_WIDEST": 2, "_TOO_WIDE": 2}
    for name, nodes in sizes.items():
        monkeypatch.setattr(splitting, name, nodes)


def model(x, log, depth):
    scale, total = math.exp(x[0]), 0.0
    for i in range(1, len(x)):
        y = np.tanh(x * x[i]) + scale
        log.append(y[i] * scale)
        if y[0] > 9:
            return total
        total += math.sqrt(y.sum()) * math.sin(total + log[-1])
    return total + (model(x[1:], log, depth - 1) * scale if depth else 0.0)


def test_values_effects_and_the_line_of_an_error():
    x = np.linspace(0.1, 0.9, 12)
    compiled = agrees(model, "native", (x, [0.0], 2), (x * 30, [0.0], 0), (x[:1], [0.0], 1))
    assert "_piece" in compiled.ir(x, [0.0], 2, stage="llvm")
    with pytest.raises(ValueError, match=r"domain|nonnegative") as caught:
        compiled(-9 * x[::-1] * [1, -1, *[1] * 10], [0.0], 0)
    assert "math.sqrt" in traceback.extract_tb(caught.tb)[-1].line


def test_a_gradient():
    letrec.check_grads(lambda x: model(x, [], 0), (np.linspace(0.1, 0.9, 12),), modes=["rev"])


def test_a_gradient_that_is_taken_off_its_tape_at_once():
    def straight(x):
        y = np.tanh(x * x[0])
        z = np.exp(y) / y.sum() if y[1] > 0 else np.sin(x * y)
        return math.sin(z[2] * y[3]) * (z * x).mean()

    for x in np.linspace([0.1, -0.9], [0.9, 0.3], 12).T:
        letrec.check_grads(straight, (x.copy(),), modes=["rev"])
