import itertools
import math
from functools import partial

import numpy as np
import pytest
from native.support import mapped, program

from letrec.ir.builder import constant
from letrec.ir.types import FLOAT, INT, Scalar
from letrec.primitives import scalar as ops

DTYPES = [np.dtype(code) for code in "?bhiqBHIQfd"]
OVERFLOWS = [ops.ADD_OVERFLOWS, ops.SUBTRACT_OVERFLOWS, ops.MULTIPLY_OVERFLOWS]
GENERAL = [op for op in ops.ELEMENTWISE.values() if op not in (ops.CAST, ops.SELECT, ops.SPECIAL)]


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True] * 4)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 0.1, 0.5, 1, 2, 2.5, 7, 1e10, info.max, np.inf]
        return np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, info.max - 1, info.max]
    return np.array(values + ([-1, -2, -7, info.min] if info.min else []), dtype)


def expected(op, a, b):
    """NumPy's result, and where it is defined."""
    defined = b >= 0 if op is ops.POWER and a.dtype.kind == "i" else np.ones(len(a), bool)
    operands = [a[defined], b[defined]][: op.arity]
    with np.errstate(all="ignore"):
        if op in OVERFLOWS:
            return np.array(list(map(partial(op.meaning, None), *operands))), defined
        return op.meaning(None, *operands), defined


def assert_agrees(op, got, a, b):
    want, defined = expected(op, a, b)
    got = np.asarray(got)[defined]
    assert got.dtype == want.dtype, op
    if op.libm and a.dtype.kind == "f":
        info = np.finfo(a.dtype)
        np.testing.assert_allclose(
            got, want, 4 * info.eps, info.smallest_subnormal, err_msg=op.name
        )
        return
    np.testing.assert_array_equal(got, want, op.name)
    if want.dtype.kind == "f" and op not in (ops.MAXIMUM, ops.MINIMUM):
        np.testing.assert_array_equal(*(np.signbit(x[want == 0]) for x in (got, want)), op.name)


def pairs(dtype):
    return np.array(list(itertools.product(edge_values(dtype), repeat=2)), dtype).T.copy()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_operation_on_scalars(dtype):
    chosen = [op for op in GENERAL if dtype.kind in op.kinds]
    run = program([Scalar(dtype)] * 2, lambda b, *xs: [b.emit(o, *xs[: o.arity]) for o in chosen])
    a, b = pairs(dtype)
    for op, got in zip(chosen, zip(*map(run, a, b), strict=True), strict=True):
        assert_agrees(op, got, a, b)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_vector_operation(dtype):
    chosen = [op for op in GENERAL if dtype.kind in op.kinds]
    run = mapped([dtype] * 2, lambda b, *xs: [b.emit(op, *xs[: op.arity]) for op in chosen])
    assert "load <" in run.llvm
    a, b = pairs(dtype)
    for op, got in zip(chosen, run(a, b), strict=True):
        assert_agrees(op, got, a, b)


@pytest.mark.parametrize("source", [np.dtype(code) for code in "?bHiqQfd"], ids=str)
def test_casts(source):
    run = mapped([source], lambda b, x: [b.emit(ops.CAST, x, type=Scalar(to)) for to in DTYPES])
    values = np.tile(edge_values(source), 3)
    for target, got in zip(DTYPES, run(values), strict=True):
        defined = np.ones(len(values), bool)
        if source.kind == "f" and target.kind in "iu":
            defined = (values > np.iinfo(target).min - 1) & (values < np.iinfo(target).max)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(got[defined], values[defined].astype(target), strict=True)


def test_floats_beyond_the_signed_range_convert_to_uint64():
    run = program([FLOAT], lambda b, x: b.emit(ops.CAST, x, type=Scalar(np.uint64)))
    assert run(1.5 * 2**63) == 3 * 2**62


def test_division_by_constants():
    divisors = [1, 2, 8, 3, -1, -4]
    run = program(
        [INT],
        lambda b, x: [
            b.emit(op, x, constant(d)) for d in divisors for op in (ops.FLOOR_DIVIDE, ops.REMAINDER)
        ],
    )
    for x in range(-20, 20):
        assert run(x) == tuple(part for d in divisors for part in divmod(x, d))


def test_scalars_match_the_math_module_exactly():
    chosen = [ops.EXP, ops.EXP2, ops.LOG, ops.TANH, ops.SIN, ops.COS, ops.ARCSINH, ops.CBRT]
    run = program(
        [FLOAT],
        lambda b, x: [*(b.emit(op, x) for op in chosen), b.emit(ops.POWER, x, constant(0.5))],
    )
    for x in np.random.default_rng(0).uniform(0, 20, 500).tolist():
        assert run(x) == (*(getattr(math, op.libm)(x) for op in chosen), x**0.5)
