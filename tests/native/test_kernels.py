import itertools

import numpy as np
import pytest
from native.support import AVX2, function, layout, native, program

from letrec.interpreter.machine import run as interpret
from letrec.ir.builder import constant, null
from letrec.ir.types import INT, Array, Scalar
from letrec.native import Target
from letrec.primitives.array import EXTENT, real_views
from letrec.primitives.kernel import Fresh, Into, Reduce, emit_kernel
from letrec.primitives.scalar import (
    ADD,
    EXP,
    GREATER,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    POWER,
    SELECT,
    SUBTRACT,
)

VECTOR = Array(np.float64, 1)


@pytest.mark.parametrize(
    ("dtype", "rank", "target", "masked"),
    [
        (np.float32, 1, Target(), False),
        (np.float64, 2, Target(), False),
        (np.float64, 2, AVX2, True),
        (np.float32, 2, Target("generic"), False),
        (np.float32, 1, Target("generic"), True),
        (np.int16, 3, Target(), False),
    ],
)
def test_every_sink_over_random_layouts(dtype, rank, target, masked):
    axes = [(0,), (rank - 1,), tuple(range(rank))]
    sinks = [Fresh(), Into(), Into(add=True), Reduce(ADD), *(Reduce(ADD, a) for a in axes)]

    def build(b, *args):
        def body(x, y, z):
            value = b.emit(ADD, b.emit(MULTIPLY, x, y), z)
            if masked:  # a factor of exactly one
                value = b.emit(MULTIPLY, value, b.emit(EXP, b.emit(SUBTRACT, x, x)))
            return [b.emit(SELECT, b.emit(GREATER, x, y), value, x), *[value] * (len(sinks) - 1)]

        return emit_kernel(b, args[:rank], args[rank:-2], sinks, body, args[-2:])

    full = Array(dtype, rank)
    graph = function([*[INT] * rank, full, Array(dtype, 1), Scalar(dtype), full, full], build)
    run, rng = native(graph, target=target), np.random.default_rng(rank)
    for _ in range(300):
        shape = rng.choice([0, 1, 2, 3, 17, 40][: 7 - rank + (rank == 2)], rank).tolist()
        views = [layout(rng, shape), layout(rng, shape[-1:])]
        views += [layout(rng, shape, may_broadcast=False), layout(rng, shape)]
        buffers = rng.integers(-3, 4, (4, 8 * np.prod(shape, dtype=int) + 400)).astype(dtype)
        outcomes = []
        for call in (lambda *args: interpret(graph, args), run):
            memory = buffers.copy()
            x, y, *targets = (view(row) for view, row in zip(views, memory, strict=True))
            outcomes.append([*call(*shape, x, y, dtype(2), *targets), memory])
        for want, got in zip(*outcomes, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("dtype", "rank", "calls", "adds", "target"),
    [
        (np.float64, 3, False, False, Target()),
        (np.float32, 2, True, False, AVX2),
        (np.complex128, 2, False, False, AVX2),
        (np.complex64, 2, False, True, Target()),
        (np.complex128, 1, True, True, Target()),
    ],
)
def test_tiles_panels_and_parts(dtype, rank, calls, adds, target):
    """The second target may be the first input, so that no element can be done twice."""

    def build(b, *args):
        x, y, *targets = (real_views(b, array) for array in args[rank:])

        def body(*parts):
            u, v = parts[: len(x)], parts[len(x) :]
            values = [b.emit(SUBTRACT, *pair) for pair in zip(u, v[::-1], strict=True)]
            if calls:  # which only some vectors need
                one = b.emit(EXP, b.emit(SUBTRACT, u[0], u[0]))
                values[0] = b.emit(SELECT, b.emit(GREATER, u[0], v[0]), one, values[0])
            return [*values, *values[::-1]]

        sinks = [Into(adds)] * len(x) + [Into()] * len(x)
        emit_kernel(b, args[:rank], x + y, sinks, body, targets[0][::-1] + targets[1])

    graph = function([*[INT] * rank, *[Array(dtype, rank)] * 4], build)
    run, rng = native(graph, target=target), np.random.default_rng(rank)
    for _ in range(100):
        shape = rng.choice([1, 2, 3, 9, 19], rank).tolist()
        shape[rng.integers(rank)] = int(rng.choice([5, 37, 128, 700] * 6 + [9000]))
        shape = shape if np.prod(shape) < 50_000 else [2] * (rank - 1) + [9000]
        views = [layout(rng, shape, may) for may in (True, True, adds, False)]
        start = rng.integers(-3, 4, (4, 2**rank * np.prod(shape) * 2), np.int8)
        is_in_place, outcomes = rng.random() < 0.3, []
        for call in (lambda *args: interpret(graph, args), run):
            memory = start.astype(np.finfo(dtype).dtype).view(dtype)
            x, y, first, second = (view(row) for view, row in zip(views, memory, strict=True))
            call(*shape, second if is_in_place else x, y, first, second)
            outcomes.append(memory)
        np.testing.assert_array_equal(*outcomes)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.bool_])
def test_extremes(dtype):
    cases = list(itertools.product([MAXIMUM, MINIMUM], [None, (0,), (1,)]))

    def build(b, x):
        extents = [b.emit(EXTENT, x, attr=axis) for axis in (0, 1)]
        return emit_kernel(b, extents, [x], [Reduce(*c) for c in cases], lambda v: [v] * len(cases))

    run, rng = program([Array(dtype, 2)], build), np.random.default_rng(0)
    for shape, _ in itertools.product([(1, 1), (3, 2), (2, 37), (37, 1), (5, 64)], range(6)):
        x = rng.integers(-200, 2, shape).astype(dtype)
        if dtype is np.float32 and rng.random() < 0.5:
            x.flat[rng.integers(x.size)] = np.nan
        for (op, axes), got in zip(cases, run(x), strict=True):
            want = (np.max if op is MAXIMUM else np.min)(x, axes, keepdims=axes is not None)
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("order", "CF")
def test_short_rows_that_are_done_by_columns(order):
    def build(b, x, row, column, totals):
        extents = [b.emit(EXTENT, x, attr=axis) for axis in (0, 1)]
        sinks = [Fresh(), Reduce(ADD, (0,)), Reduce(MAXIMUM, (1,)), Into(add=True)]

        def body(x, y, z):
            return [b.emit(ADD, b.emit(MULTIPLY, x, y), z)] * 4

        return emit_kernel(b, extents, [x, row, column], sinks, body, [totals])

    matrix, rng = Array(np.float64, 2), np.random.default_rng(0)
    run = program([matrix, VECTOR, matrix, VECTOR], build)
    for m, n in itertools.product([3, 8, 100, 4096, 4097], [2, 3, 7, 8]):
        x, row, column = (
            rng.integers(-9, 9, shape).astype(float, order=order) for shape in [(m, n), n, (m, 1)]
        )
        want, totals = x * row + column, np.zeros(n)
        fresh, sums, largest = run(x, row, column, totals)
        assert fresh.flags.c_contiguous and np.array_equal(fresh, want)
        assert np.array_equal(sums[0], want.sum(0)) and np.array_equal(totals, want.sum(0))
        assert np.array_equal(largest[:, 0], want.max(1))


def test_long_float32_sums_stay_accurate():
    def build(b, x, target):
        sinks = [Reduce(ADD), Reduce(ADD, (0,)), Into(add=True)]
        return emit_kernel(b, [b.emit(EXTENT, x, attr=0)], [x], sinks, lambda v: [v] * 3, [target])

    run = program([Array(np.float32, 1)] * 2, build)
    for x in (data := np.full(10**7, 0.1, np.float32), data[::-1]):
        target = np.zeros(1, np.float32)
        for total in (*run(x, target), target):
            np.testing.assert_allclose(total, 10**6, rtol=1e-7)


def test_a_long_column_is_summed_as_one_row():
    def build(b, x):
        extents = [b.emit(EXTENT, x, attr=axis) for axis in (0, 1)]
        return emit_kernel(b, extents, [x], [Reduce(ADD, (0,))], lambda v: [v])[0]

    total = program([Array(np.float32, 2)], build)(np.full((10**7, 1), 0.1, np.float32))
    np.testing.assert_allclose(total, [[10**6]], rtol=1e-7)


def test_null_operands_and_overlapping_targets():
    def build(b, x, first, second):
        sinks = [Into(add=True), Into(add=True), Into(add=True), Into(), Into()]
        targets = [first, second, null(VECTOR), null(VECTOR), x]
        extent, inputs = b.emit(EXTENT, x, attr=0), [x, null(VECTOR), constant(2.0)]

        def body(v, zero, two):
            return [*[b.emit(ADD, v, zero)] * 4, b.emit(POWER, v, two)]

        emit_kernel(b, [extent], inputs, sinks, body, targets)
        emit_kernel(b, [constant(2**62)], [], [Into()], lambda: [constant(1.0)], [null(VECTOR)])

    x, sums = np.arange(50.0), np.zeros(51)
    program([VECTOR] * 3, build)(x, sums[1:], sums[:-1])
    np.testing.assert_array_equal(sums, np.convolve(np.arange(50), [1, 1]))
    np.testing.assert_array_equal(x, np.arange(50) ** 2)


def test_equal_kernels_share_their_code():
    def build(b, x):
        for _ in range(3):
            extent = b.emit(EXTENT, x, attr=0)
            (x,) = emit_kernel(b, [extent], [x], [Fresh()], lambda v: [b.emit(ADD, v, v)])
        return x

    run = program([VECTOR], build)
    assert run(np.ones(2)).tolist() == [8, 8]
    assert run.llvm.count("define dso_local ptr @kernel") == 1
