"""`checkpoint`: the same gradient and the same effects, from less tape."""

import math
import tracemalloc
from dataclasses import dataclass, field

import numpy as np
import pytest

import letrec
from letrec import checkpoint, grad, jvp

X = np.array([0.3, -1.2, 0.7])


@dataclass
class State:
    position: np.ndarray
    energy: float = 0.0
    history: list = field(default_factory=list)


@checkpoint
def advance(state, buffer, rate):
    for _ in range(2):
        buffer[1:] = np.sin(buffer[:-1]) * state.position[1:]
        state.position = np.tanh(state.position * rate + buffer)
        state.energy = state.energy * 0.5 + state.position @ buffer
        state.history.append(state.position)
    return state.position[::-1], state.history.pop(0) * rate[0]


def simulate(rate, buffer):
    state, total = State(rate * 2), 0.0
    for _ in range(3):
        view, scaled = advance(state, buffer, rate)
        view[0] *= 0.5
        rate[1] *= 0.9
        total += view @ scaled
    return total + state.energy + state.history[0][1] + buffer[2]


def test_writes_to_arrays_fields_and_lists(check):
    check(simulate, X, np.ones(3))


def test_checkpoints_within_checkpoints(check):
    def halves(x, steps):
        if steps == 1:
            return np.sin(x) * x[0] + 0.5
        return checkpoint(halves)(checkpoint(halves)(x, steps // 2), steps=steps // 2)

    check(lambda x: halves(x, 4).sum(), X)


def test_prints_callbacks_and_draws_happen_once(compiled, capsys):
    asked = []

    def ask():
        asked.append(None)
        return len(asked) / 4

    def f(x, rng, decorate):
        def step(x):
            print("step")
            return math.sin(x * rng.normal() + letrec.callback(ask, result_like=0.0))

        for _ in range(3):
            x = decorate(step)(x)
        return x

    outcomes = []
    for decorate in (checkpoint, letrec.jit):
        asked.clear()
        rng = np.random.default_rng(0)
        slope = compiled(grad(f))(0.5, rng, decorate)
        outcomes.append((slope, rng.random(), len(asked), capsys.readouterr().out))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][2:] == (3, "step\n" * 3)


def test_second_derivatives(interpreted):
    def f(x):
        y = x.copy()

        @checkpoint
        def step():
            y[:] = y * x

        step()
        step()
        return y.sum()

    def orders(x):
        return (
            jvp(grad(f), (x,), (x,))[1],
            grad(lambda y: grad(f)(y) @ x)(x),
            grad(lambda y: jvp(f, (y,), (x,))[1])(x),
        )

    np.testing.assert_allclose(interpreted(orders)(X), [6 * X * X] * 3)


def test_read_only_view_of_what_is_overwritten_is_refused(interpreted):
    def f(x):
        y = x.copy()
        total = checkpoint(lambda view: np.sum(view * view))(np.broadcast_to(y, (2, 3)))
        y[0] = 0
        return total

    with pytest.raises(ValueError, match="read-only view"):
        interpreted(grad(f))(X)


@pytest.mark.slow
def test_memory_is_that_of_one_segment(interpreted):
    def f(x, decorate):
        def segment(x):
            for _ in range(20):
                x = np.sin(x)
            return x

        for _ in range(20):
            x = decorate(segment)(x)
        return x.sum()

    def peak(decorate):
        gradient = interpreted(grad(f))
        gradient(np.ones(2000), decorate)
        tracemalloc.start()
        gradient(np.ones(2000), decorate)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(checkpoint) < peak(letrec.jit) / 3
