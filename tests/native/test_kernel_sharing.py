"""Kernels that differ only in their coefficients are one function, and very many share loops."""

import numpy as np
import pytest
from support import agrees

import letrec
from letrec.transforms import kernel_sharing


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_keeps_its_own_coefficients(dtype, monkeypatch):
    def stages(x, out):
        for scale, floor in ((0.3, -0.0), (0.3, 0.25), (-1.5, 7.0), (2.0, 0.5)):
            out[:] += np.where(x > floor, scale * x, floor)
            x = x[::-1].copy()
        return out

    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    args = np.linspace(-1, 1, 37, dtype=dtype), np.zeros(37, dtype)
    apart = letrec.jit(stages).ir(*args, stage="llvm")
    monkeypatch.setattr(kernel_sharing, "_MANY", 0)
    shared = agrees(stages, "native", args).ir(*args, stage="llvm")
    assert shared.count("\ndefine") < apart.count("\ndefine")


@pytest.fixture
def all_buffered(monkeypatch):
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    monkeypatch.setattr(kernel_sharing, "_MANY", 0)
    monkeypatch.setattr(kernel_sharing, "_MANY_FORMS", 0)


def _every_sink(x, row, out, flag):
    y = np.where(x > 0.5, np.tanh(x) * row, flag)
    out += y * x
    out[1:] = out[1:] * 0.5 + 1
    return y, y > 0.25, (x * y).sum(), (x + row).sum(axis=0), (x > row).sum(), out


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_buffered_kernels_take_any_layout(dtype, all_buffered):
    random, compiled = np.random.default_rng(0), letrec.jit(_every_sink)
    for shape in (0, 3), (1, 1), (3, 2), (5, 70), (90, 3), (2, 515), (700, 300):
        for step, row_length in (1, shape[1]), (-2, 1):
            x = random.random((shape[0], shape[1] * abs(step)), dtype)[:, ::step]
            row, room = (
                random.random(row_length, dtype),
                np.ones((2, shape[0], shape[1] + 1), dtype),
            )
            got = compiled(x, row, room[0, :, 1:], True)
            for a, b in zip(got, _every_sink(x, row, room[1, :, 1:], True), strict=True):
                np.testing.assert_allclose(a, b, rtol=200 * np.finfo(dtype).eps)
            assert (room[0, :, 0] == 1).all()
    assert "@formula." in compiled.ir(x, row, room[0, :, 1:], True, stage="llvm")


def test_buffered_gradients_sum_over_broadcast_axes(all_buffered):
    def loss(x, w):
        return np.sum(np.sin(x * w) * x) + np.sum(x[1:] * x[:-1])

    compiled = letrec.jit(letrec.grad(loss, argnums=(0, 1)))
    for length, width in (7, 7), (300, 1), (1_000_003, 1_000_003):
        x, w = np.linspace(0, 1, length), np.linspace(1, 2, width)
        dx, dw = np.cos(x * w) * w * x + np.sin(x * w), np.cos(x * w) * x * x
        dx[1:] += x[:-1]
        dx[:-1] += x[1:]
        for got, want in zip(compiled(x, w), (dx, dw if width > 1 else dw.sum()), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-12, atol=1e-14)


def test_a_buffered_sum_is_accurate_and_the_same_on_any_threads(all_buffered):
    compiled, x = letrec.jit(lambda x: (x * 0.1).sum()), np.ones(3_000_001)
    before, totals = letrec.threads(), set()
    try:
        for count in 1, 3:
            letrec.threads(count)
            totals.add(compiled(x))
    finally:
        letrec.threads(before)
    assert list(totals) == [pytest.approx(300_000.1, rel=1e-15)]
