"""Kernels that differ only in their coefficients are one function."""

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
