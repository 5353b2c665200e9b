"""What the tape does without: the shadows of time steps, copies of histories, and transforms."""

import numpy as np
import pytest

import letrec
from letrec import grad, jvp

X = np.linspace(0.1, 0.9, 12)


def growth(x, steps):
    for _ in range(steps):
        x = x + 0.1 * x * (1 - x)
    return np.sum(x * x)


def leapfrog(x, steps):
    before, now, total = np.ones(len(x)), x, 0.0
    for _ in range(steps):
        after = 2 * now - before
        after[1:] += 0.1 * np.sin(now[:-1] * x[0])
        before, now, total = now, after, total + before[2]
    return now @ before + total


def shrinking(x, steps):
    for _ in range(2):
        while len(x) > 11 - steps:
            x = x[1:] * np.cos(x[:-1])
        x = np.tanh(x)
    return x.sum()


def layers(x, steps):
    state = np.ones((12, 12))
    for _ in range(steps):
        state = np.tanh(state @ np.outer(x, x) / 9)
    return state.sum() + x[0]


def remembered(x, steps):
    first, kept = x, [x]
    for _ in range(steps):
        x, first = np.sin(x) * first, first
        kept.append(x)
    return kept[steps // 2] @ x


def renewal(x, steps):
    cases = np.ones(steps + 1)
    for day in range(1, steps + 1):
        cases[day] = cases[:day] @ x[-day:]
        cases[0] = np.sin(cases[day])
    return cases @ cases


def cholesky(x, steps):
    a, factor = np.outer(x, x) + np.eye(len(x)), np.zeros((len(x), len(x)))
    for i in range(steps):
        for j in range(i + 1):
            rest = a[i, j] - factor[i, :j] @ factor[j, :j]
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
    factor[0] *= factor[1]
    return np.sum(factor * factor[::-1]) + factor.sum()


def elimination(x, steps):
    a = np.outer(x, np.cos(x)) + 3 * np.eye(len(x))
    for j in range(steps):
        for i in range(len(x)):
            rest = a[i, j]
            for k in range(min(i, j)):
                rest -= a[i, k] * a[k, j]
            a[i, j] = rest / a[j, j] if i > j else rest
    return np.sum(a * a)


def pivoted(x, steps):
    a = np.sin(np.outer(x, 40 * x + 1))
    for k in range(steps):
        best = k + np.argmax(np.abs(a[k:, k]))
        for j in range(len(x)):
            a[k, j], a[best, j] = a[best, j], a[k, j]
        for i in range(k + 1, len(x)):
            a[i, k] /= a[k, k]
            for j in range(k + 1, len(x)):
                a[i, j] -= a[i, k] * a[k, j]
    return np.sum(a * a)


def waves(x, steps):
    before, now = x.copy(), x * x
    for _ in range(steps):
        before[1:-1] = now[1:-1] - before[1:-1] + x[2:] * (now[2:] + now[:-2] - 2 * now[1:-1])
        before, now = now, before
    return now @ before


def rewritten(x, steps):
    state = x.copy()
    for step in range(steps):
        state[step] = np.sum(np.sin(state) * x)
    return state @ state


def spectra(x, steps):
    field = np.outer(x[:3], x[: steps + 4])[:, None] * x[:2, None]
    padded = np.fft.rfft(field, steps + 6) * (1 + 2j)
    cut = np.fft.irfft(np.fft.fft(padded, 2, 0, "ortho"), steps + 3)
    return np.sum(np.sin(cut)) + np.sum(abs(np.fft.ifft(np.fft.ihfft(field, axis=0), axis=1)) ** 2)


@pytest.mark.parametrize(
    "f",
    [
        *(growth, leapfrog, shrinking, layers, remembered, renewal),
        *(cholesky, elimination, pivoted, waves, rewritten, spectra),
    ],
)
def test_the_gradient_of(f):
    native = f in (leapfrog, renewal, elimination, spectra)
    gradient = letrec.jit(grad(f), target="native" if native else "interpret")
    for steps in (0, 1, 4):
        expected = [(f(X + h, steps) - f(X - h, steps)) / 2e-6 for h in 1e-6 * np.eye(len(X))]
        np.testing.assert_allclose(gradient(X, steps), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("f", [leapfrog, layers, renewal, elimination, waves, spectra])
def test_the_curvature_of(f, interpreted):
    def both(x, v, steps):
        by_reverse = grad(lambda x: grad(f)(x, steps) @ v)(x)
        return by_reverse, jvp(lambda x: grad(f)(x, steps), (x,), (v,))[1]

    v, h = np.cos(np.arange(len(X))), 1e-4
    expected = (f(X + h * v, 3) - 2 * f(X, 3) + f(X - h * v, 3)) / h**2
    by_reverse, by_forward = interpreted(both)(X, v, 3)
    np.testing.assert_allclose(by_reverse, by_forward, atol=1e-9)
    assert by_forward @ v == pytest.approx(expected, rel=1e-5)


def transforms(x, steps):
    for _ in range(steps):
        x = np.fft.irfft(np.fft.rfft(x))
    return x.sum()


@pytest.mark.parametrize("f, arrays", [(growth, 1), (transforms, 0), (renewal, 0)])
def test_arrays_that_a_step_keeps(f, arrays):
    text = letrec.jit(grad(f)).ir(X, 3, stage="optimize")
    taken = [line.split("=")[0] for line in text.splitlines() if "tape.pop" in line]
    in_loop = [line for line in taken if line.startswith("    ")]
    assert in_loop and sum(line.count("[:]") for line in in_loop) == arrays


def test_a_factorisation_keeps_its_stores_and_a_stencil_its_sum():
    def tape(f, size, steps):
        return sum(line.tape for line in grad(f).profile(np.linspace(0.1, 0.9, size), steps).lines)

    assert tape(elimination, 100, 100) < 10 * 8 * 100**2
    assert tape(waves, 1000, 100) < 1.5 * 8 * 1000 * 100


def test_a_loop_keeps_what_gives_the_rest_quickly():
    def mixed(x, steps):
        a, b = x[0], x[1]
        for _ in range(steps):
            a, b = (a + b) * (a - b) * (2 * a + 1) * (b - 3) * 0.1, (a * b + 0.5) * (1 - a)
        return a + b

    assert sum(line.tape for line in grad(mixed).profile(X, 1000).lines) < 2.5 * 8 * 1000
    want = [(mixed(X + step, 3) - mixed(X - step, 3)) / 2e-6 for step in 1e-6 * np.eye(len(X))]
    np.testing.assert_allclose(grad(mixed)(X, 3), want, rtol=1e-6)


def test_a_few_elements_do_not_keep_each_steps_array():
    def probed(x, steps):
        total = 0.0
        for step in range(steps):
            field = np.cumsum(np.sin(np.arange(10_000) * step))
            for index in range(len(x)):
                total += x[index] * field[index]
        return total

    assert sum(line.tape for line in grad(probed).profile(X, 20).lines) < 8 * 10_000


def test_what_a_callback_overwrites_is_kept():
    buffer = np.zeros(len(X))
    seen = buffer.view()
    seen.flags.writeable = False

    def refill(value):
        buffer[:] = value

    def weighted(x, weights):
        total = 0.0
        for index in range(len(x)):
            letrec.callback(refill, index)
            total += weights[index] * x[index]
        return total

    np.testing.assert_array_equal(grad(weighted)(X, seen), np.arange(len(X)))


def test_a_checkpoint_that_stores_one_element_copies_no_array():
    def last(x):
        history = np.zeros(len(x))

        def step(i):
            history[i] = np.sin(history[i - 1] + x[i])

        for i in range(len(x)):
            letrec.checkpoint(step)(i)
        return history[-1]

    gradient = letrec.jit(grad(last), target="interpret")
    expected = [(last(X + h) - last(X - h)) / 2e-6 for h in 1e-6 * np.eye(len(X))]
    np.testing.assert_allclose(gradient(X), expected, atol=1e-8)
    assert "kernel" not in gradient.ir(X, stage="differentiate")


def test_a_stencil_has_one_temporary_for_the_neighbours_along_a_row():
    def smooth(u):
        out = np.zeros_like(u)
        out[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        return out[3, 4]

    wanted = np.zeros((7, 8))
    wanted[[2, 4, 3, 3], [4, 4, 3, 5]] = 0.25
    np.testing.assert_array_equal(grad(smooth)(np.ones((7, 8))), wanted)
    assert grad(smooth).ir(wanted).count("Fresh()") == 1
