"""Random loop nests give CPython's values, exceptions and writes, bit for bit."""

import runpy

import numpy as np
import pytest
from native.support import AVX2
from support import outcome
from vectorize.nests import AffineNest, Nest, ScalarNest, TriangularNest, arguments

import letrec
from letrec.vectorize import reordering, selection


def bits(found):
    kind, value, args = found
    if kind == "returned":
        total, count, best, seen = value
        value = np.array([total, count, best, *seen], float).tobytes()
    return kind, value, [array.tobytes() for array in args[:5]]


@pytest.mark.parametrize(
    "seed",
    [pytest.param(s, marks=[pytest.mark.slow] * (s >= 9)) for s in range(30)],
)
def test_a_nest_agrees_with_cpython(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "_LEAST_GAIN", 0)
    check(Nest(seed).text, seed, tmp_path)


@pytest.mark.parametrize(
    "seed",
    [pytest.param(s, marks=[pytest.mark.slow] * (s >= 4)) for s in range(20)],
)
def test_an_affine_nest_agrees_with_cpython(seed, tmp_path, monkeypatch):
    reorder = reordering.reorder
    monkeypatch.setattr(reordering, "reorder", lambda loops, _, final: reorder(loops, {}, final))
    check(AffineNest(seed).text, seed, tmp_path)


@pytest.mark.parametrize(
    "seed",
    [pytest.param(s, marks=[pytest.mark.slow] * (s >= 4)) for s in range(16)],
)
def test_a_scalar_nest_agrees_with_cpython(seed, tmp_path):
    check(ScalarNest(seed).text, seed, tmp_path)


@pytest.mark.parametrize(
    "seed",
    [pytest.param(s, marks=[pytest.mark.slow] * (s >= 3)) for s in range(15)],
)
def test_a_triangular_nest_agrees_with_cpython(seed, tmp_path):
    check(TriangularNest(seed).text, seed, tmp_path)


def check(text, seed, folder):
    (path := folder / "nest.py").write_text(text)
    nest = runpy.run_path(str(path))["nest"]
    compiled = letrec.jit(nest, target=["interpret", "native", AVX2][seed % 3])
    for inputs in range(seed, seed + 8):
        want, got = (bits(outcome(f, arguments(inputs))) for f in (nest, compiled))
        assert got == want, f"{text}\nwith arguments({inputs})"
