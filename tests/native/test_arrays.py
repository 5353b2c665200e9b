import itertools

import numpy as np
import pytest
from native.support import AVX2, function, layout, native, program
from scripts import in_fresh_process

from letrec.interpreter.machine import run as interpret
from letrec.ir.builder import constant, null
from letrec.ir.types import INT, Array
from letrec.native import Target
from letrec.primitives import array as ops
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.derivative import CLAIM, EXCLUSIVE, NEW_CLAIMS

VECTOR, MATRIX, CUBE = (Array(np.float64, rank) for rank in (1, 2, 3))


def test_views_and_elements():
    def build(b, x, i):
        row = b.emit(ops.INDEX, b.emit(ops.TRANSPOSE, x, attr=(2, 0, 1)), i, attr=1)
        part = b.emit(ops.SLICE, row, constant(3), constant(2), constant(-2), attr=0)
        b.emit(ops.STORE, part, i, constant(2), b.emit(ops.LOAD, x, i, i, i))
        return b.emit(ops.EXPAND, part, attr=1)

    x, want = np.arange(24.0).reshape(2, 3, 4), np.arange(24.0).reshape(2, 3, 4)
    got = program([CUBE, INT], build)(x, 1)
    want[1, 2, 1] = want[1, 1, 1]
    np.testing.assert_array_equal(x, want)
    np.testing.assert_array_equal(got, want[1].T[3::-2, None])
    assert np.shares_memory(got, x)


def test_a_view_of_null_is_null():
    def build(b, n):
        view = b.emit(ops.SLICE, null(VECTOR), n, n, n, attr=0)
        views = [view, b.emit(ops.EXPAND, view, attr=0), b.emit(ops.RESHAPE, null(MATRIX), n, n)]
        return [b.emit(op, v, attr=0) for v in views for op in (IS_NULL, ops.EXTENT)]

    assert program([INT], build)(3) == (True, 0) * 3


@pytest.mark.parametrize(("old", "new"), [(3, 1), (3, 2), (2, 3), (1, 3), (3, 3)])
def test_reshape_agrees_with_numpy(old, new):
    def build(b, x, *extents):
        possible = b.emit(ops.CAN_RESHAPE, x, *extents)
        fallback = b.emit(ops.ZEROS, *extents, type=Array(np.float64, new))
        view = b.branch(possible, lambda: [b.emit(ops.RESHAPE, x, *extents)], lambda: [fallback])
        return [possible, b.emit(ops.CONTIGUOUS, x), *view]

    graph = function([Array(np.float64, old), *[INT] * new], build)
    run, rng = native(graph), np.random.default_rng(0)

    def shape(factors, rank):
        axes = rng.integers(rank, size=len(factors))
        return [int(np.prod(factors[axes == axis])) for axis in range(rank)]

    for _ in range(400):
        factors = rng.choice([0, 2, 2, 2, 2, 3, 3, 3], rng.integers(4))
        args = layout(rng, shape(factors, old), False)(np.arange(300.0)), *shape(factors, new)
        for got, want in zip(run(*args), interpret(graph, args), strict=True):
            np.testing.assert_array_equal(got, want)


def test_overlap_and_claims():
    def build(b, *arrays):
        claims = b.emit(NEW_CLAIMS)
        for array, written in zip([*arrays, null(VECTOR)], [True, False, False, True], strict=True):
            b.emit(CLAIM, claims, array, attr=written)
        return [b.emit(ops.OVERLAPS, *arrays[:2]), b.emit(EXCLUSIVE, claims)]

    run, x = program([VECTOR] * 3, build), np.zeros(9)
    views = [x[:3], x[3:6], x[2:4], x[::-4], x[4:4], x[8:5:-1]]
    for a, b, c in itertools.product(views, repeat=3):
        meets = np.may_share_memory(a, b)
        assert run(a, b, c) == (meets, not (meets or np.may_share_memory(a, c)))


def test_zeros_are_zero_in_reused_memory_and_absurd_sizes_are_refused():
    def build(b, m, n):
        dirty = b.emit(ops.ZEROS, m, n, type=MATRIX)
        b.emit(ops.STORE, dirty, constant(0), constant(0), constant(1.0))
        return b.emit(ops.ZEROS, m, n, type=MATRIX)

    run = program([INT, INT], build)
    for shape in [(1, 1), (3, 5), (1, 508), (1, 509), (300, 300), (3000, 1000)]:
        np.testing.assert_array_equal(run(*shape), np.zeros(shape), strict=True)
    for shape in [(2**32, 2**32), (2**61, 1), (2**44, 1), (-1, 1)]:
        with pytest.raises(MemoryError):
            run(*shape)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_rows_are_gathered_and_scattered_in_any_layout(dtype):
    def build(b, table, sums, indices):
        width = b.emit(ops.EXTENT, table, attr=1)
        rows, zeros = (
            b.emit(ops.GATHER, source, indices, width, attr=ops.Rows(0))
            for source in (table, null(table.type))
        )
        for target in (sums, null(sums.type)):
            b.emit(ops.SCATTER, target, indices, rows, attr=ops.Rows(0))
        return [rows, zeros]

    run = program([Array(dtype, 2), Array(dtype, 2), Array(np.int64, 1)], build)
    rng = np.random.default_rng(0)
    for width, count, orders in itertools.product([0, 1, 7, 70], [0, 1, 9], ["CC", "CF", "FC"]):
        table, sums = (rng.integers(3, size=(5, width)).astype(dtype, order=o) for o in orders)
        indices, want = rng.integers(5, size=count)[::-1], sums.copy()
        np.add.at(want, indices, table[indices])
        rows, zeros = run(table, sums, indices)
        np.testing.assert_array_equal(rows, table[indices], strict=True)
        np.testing.assert_array_equal(zeros, np.zeros_like(rows), strict=True)
        np.testing.assert_array_equal(sums, want)


def products(dtype, target=None):
    def build(b, c, x, y):
        product = b.emit(ops.MATMUL, x, y)
        b.emit(ops.MATMUL_ADD, c, x, y)
        b.emit(ops.MATMUL_ADD, null(c.type), x, y)
        return product

    return program([Array(dtype, 2)] * 3, build, target=target)


@pytest.mark.parametrize(
    ("dtype", "target"), [(np.float32, None), (np.float64, None), (np.float64, Target("generic"))]
)
def test_products_over_random_layouts(dtype, target):
    run, rng = products(dtype, target), np.random.default_rng(0)
    buffers = rng.integers(-3, 4, (3, 90_000)).astype(dtype)
    for m, k, n in list(itertools.product([0, 1, 2, 5, 35, 64, 131], repeat=3)) * 5:
        memory, want = buffers.copy(), buffers.copy()
        views = [layout(rng, shape, False) for shape in [(m, n), (m, k), (k, n)]]
        c, a, b = (view(row) for view, row in zip(views, memory, strict=True))
        if rng.random() < 0.1:
            a = np.broadcast_to(a[:1], a.shape)
        views[0](want[0])[...] += a @ b
        np.testing.assert_array_equal(run(c, a, b), a @ b, strict=True)
        assert np.array_equal(memory, want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_several_panels(dtype):
    run, rng = products(dtype), np.random.default_rng(1)
    for m, k, n in [
        (390, 70, 131),
        (70, 645, 66),
        (19, 321, 41),
        (7, 5, 27),
        (66, 131, 400),
        (9, 9, 123),
        (2, 300, 1800),
        (830, 811, 803),  # for BLAS
    ]:
        for orders in itertools.product("CF", repeat=3):
            c, a, b = (
                rng.integers(-3, 4, shape).astype(dtype, order=order)
                for shape, order in zip([(m, n), (m, k), (k, n)], orders, strict=True)
            )
            want = c + a @ b
            np.testing.assert_array_equal(run(c, a, b), a @ b, strict=True)
            np.testing.assert_array_equal(c, want)


@pytest.mark.parametrize(
    ("dtype", "target"), [(np.float32, None), (np.float64, None), (np.float32, AVX2)]
)
def test_thin_products(dtype, target):
    run, rng = products(dtype, target), np.random.default_rng(3)
    thin = [(m, k, n) for m in (1, 3, 9, 77) for k in (1, 3, 6, 45) for n in (1, 2, 4, 7, 16, 21)]
    for m, k, n in [*thin, (3, 2500, 3), (30_000, 9, 3), (97, 2100, 4), (4, 3, 50_001)]:
        for orders in itertools.product("CF", repeat=3):
            wide, a, b = (
                rng.integers(-3, 4, shape).astype(dtype, order=order)
                for shape, order in zip([(m, n + 1), (m, k), (k, n)], orders, strict=True)
            )
            want = wide.copy()
            want[:, :n] += a @ b
            assert np.array_equal(run(wide[:, :n], a, b), a @ b)
            assert np.array_equal(wide, want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_symmetric_products(dtype):
    run, x = products(dtype), np.random.default_rng(2).integers(-3, 4, (2100, 150)).astype(dtype)
    for a in (x[:300], x[:300].T, x.T[::2], x[:, :1]):
        c = np.ones((len(a), len(a)), dtype)
        np.testing.assert_array_equal(run(c, a, a.T), a @ a.T, strict=True)
        np.testing.assert_array_equal(c, a @ a.T + 1)


@pytest.mark.parametrize("size", [2, 9, 40])
def test_a_product_may_be_added_to_its_own_operand(size):
    x = np.random.default_rng(0).integers(-3, 4, (size, size)).astype(float)
    want = x + x @ x
    products(np.float64)(x, x, x)
    np.testing.assert_array_equal(x, want)


def test_scipy_is_imported_by_the_first_large_product():
    script = """
import sys, numpy as np
from native.test_arrays import products
run, x = products(np.float64), np.ones((900, 900))
run(np.zeros((900, 1)), x, x[:, :1])
print("scipy" in sys.modules)
kept = run(x.copy(), x, x)
print("scipy" in sys.modules, "scipy.linalg" in sys.modules, (kept == 900).all())
import scipy.linalg.cython_blas
print("dgemm" in scipy.linalg.cython_blas.__pyx_capi__)
"""
    assert in_fresh_process(script) == "False\nTrue False True\nTrue\n"
