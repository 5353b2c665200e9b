"""Copies into a new array, whose shadow its parts may share, beside finite differences."""

import numpy as np
import pytest

import letrec

X = np.random.default_rng(0).random((12, 10))


def joined(x):
    a, b = np.sin(x), np.cos(x[:, :4])
    before = np.sum(a * a)
    return before + np.sum(np.concatenate([a, b, a], axis=1) @ np.arange(24.0)) * np.sum(b)


def read_while_blank(x):
    a, out = np.tanh(x), np.zeros((24, 10))
    before = np.sum(np.exp(out) @ x[0])
    out[:12] = a
    return before + np.sum(out.T @ out) + np.sum(a.T @ x)


def overwritten(x):
    a, b, out = np.sin(x), np.exp(x), np.zeros((20, 10))
    out[:12] = a
    out[8:] = b
    return np.sum(out.T @ out) + np.sum(a.T @ b)


def reshaped(x):
    a = np.sin(x)
    flat = a.reshape(-1)
    return np.sum(np.concatenate([x, a], axis=1) @ np.arange(20.0)) * (flat @ np.arange(120.0))


def filled_through_another_name(x):
    a, out = np.sin(x), np.zeros((12, 10))
    (out if x[0, 0] > 0 else x.copy())[:3] = x[:3] ** 2
    before = np.sum(out.T @ x)
    out[:] = a
    return before + np.sum(out.T @ a)


@pytest.mark.parametrize(
    "function", [joined, read_while_blank, overwritten, reshaped, filled_through_another_name]
)
def test_gradients(function):
    letrec.check_grads(function, (X,), order=2 if function is joined else 1, modes=["rev"])
