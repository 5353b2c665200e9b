"""The elementary functions in kernels, against the C library's in `long double`."""

import ctypes
import itertools
import math
from functools import cache

import numpy as np
import pytest
from native.support import AVX2, mapped

from letrec.ir.builder import constant
from letrec.native import Target
from letrec.primitives import scalar as ops

FUNCTIONS = [op for op in ops.ELEMENTWISE.values() if op.libm]
EXPONENTS = [-32, -6, -3, -2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1.5, 2.5, 3, 4, 4.5, 5, 12, 31]
COUNT = 1000

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_target = pytest.mark.parametrize(
    "target",
    [Target(), AVX2, pytest.param(Target("generic"), marks=pytest.mark.slow)],
    ids=["host", "avx2", "generic"],
)


@cache
def compiled(dtype, target):
    """A function that gives every result by name."""

    def body(b, x, y):
        powers = [b.emit(ops.POWER, x, constant(dtype(p), x.type)) for p in EXPONENTS]
        return [*(b.emit(op, *(x, y)[: op.arity]) for op in FUNCTIONS), *powers]

    run, names = mapped([dtype] * 2, body, target), [op.name for op in FUNCTIONS] + EXPONENTS
    return lambda x, y: dict(zip(names, run(x, y), strict=True))


def exact(name, x, y):
    if name in ("erf", "erfc"):
        function = getattr(ctypes.CDLL(None), f"{name}l")
        function.argtypes = [ctypes.c_longdouble]
        function.restype = type("Unconverted", (ctypes.c_longdouble,), {})
        return np.frombuffer(b"".join(bytes(function(each)) for each in x.tolist()), np.longdouble)
    x, y = x.astype(np.longdouble), y.astype(np.longdouble)
    if not isinstance(name, str):
        return np.power(x, np.full_like(x, name))
    return getattr(np, name)(*(x, y)[: ops.ELEMENTWISE[name].arity])


@np.errstate(all="ignore")
def operands(dtype, count=COUNT, seed=0):
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    reach = float(np.log(info.max))
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1 + info.eps, 2, 3, info.max, np.inf]
    edges = np.array(list(itertools.product([*sizes, *np.negative(sizes), np.nan], repeat=2))).T

    def anything():
        return np.frombuffer(rng.bytes(count * info.bits // 8), dtype)

    def spread(size):
        return rng.uniform(-size, size, count)

    def near(centre):
        return centre * (1 + spread(1) * info.eps ** rng.random(count))

    xs = [anything(), *map(spread, (0.01, 0.6, 1, 1.5, 3, 7, 28, 1.2 * reach, 2e6, 2e12))]
    xs += [*map(near, (1, -1, reach, -reach, reach + 0.69)), spread(8) * info.tiny]
    xs += [np.pi / 2 * np.rint(2 ** abs(spread(bits))) for bits in (20, 41)]
    pairs = [edges, (anything(), anything()), *((x, spread(9)) for x in xs)]
    pairs += [(x, x * spread(3)) for x in (anything(), spread(1) * info.max, spread(8) * info.tiny)]
    pairs += [(spread(4), np.rint(spread(40)))]
    bases = abs(anything()), near(1), 1 + spread(0.5), abs(spread(3))
    pairs += [(x, spread(1.1 * reach) / np.log(x)) for x in bases]
    return np.concatenate(pairs, axis=1, dtype=dtype)


@np.errstate(all="ignore")
def errors(name, got, x, y):
    """In units of the last place. One past the largest float counts as infinity."""
    want, info = exact(name, x, y), np.finfo(got.dtype)
    rounded = want.astype(got.dtype)
    is_special = ~np.isfinite(want) | (want == 0)
    is_same = np.where(np.isnan(want), np.isnan(got), got == rounded)
    is_same &= (np.signbit(got) == np.signbit(want)) | np.isnan(want)
    unit = np.spacing(np.minimum(abs(rounded), info.max * (1 - info.eps)))
    top = 2 * np.longdouble(2) ** (info.maxexp - 1)
    distance = abs(np.clip(got.astype(want.dtype), -top, top) - np.clip(want, -top, top)) / unit
    return np.where(is_special, np.where(is_same, 0, np.inf), np.nan_to_num(distance, nan=np.inf))


@each_target
@each_dtype
def test_within_four_ulp_with_the_special_values_of_c(dtype, target):
    x, y = operands(dtype)
    for name, got in compiled(dtype, target)(x, y).items():
        error = errors(name, got, x, y)
        worst = error.argmax()
        assert error[worst] <= (0 if name == "fmod" else 4), (name, x[worst], y[worst], got[worst])


@each_dtype
def test_a_result_does_not_depend_on_its_place_or_its_neighbours(dtype):
    x, y = operands(dtype)
    run, order = compiled(dtype, Target()), np.random.default_rng(0).permutation(len(x))
    shuffled, strided = run(x[order], y[order]), run(x[::-1], y[::-1])
    for name, got in run(x, y).items():
        np.testing.assert_array_equal(got[order], shuffled[name], name)
        np.testing.assert_array_equal(got[::-1], strided[name], name)


@each_target
@each_dtype
def test_results_that_are_floats_are_exact(dtype, target):
    def value(name, x, y=0):
        x, y = (np.array(each, dtype) for each in np.broadcast_arrays(x, y))
        return compiled(dtype, target)(x, y)[name].tolist()

    info = np.finfo(dtype)
    doublings = list(range(info.minexp - info.nmant, info.maxexp))
    twos = [2.0**k for k in doublings]
    assert value("exp2", doublings) == value("power", 2, doublings) == twos
    assert value("log2", twos) == doublings
    decades = range(-int(-math.log10(info.tiny)), int(math.log10(info.max)))
    assert value("log10", [float(f"1e{k}") for k in decades]) == list(decades)
    pairs = [(a, b) for a in range(-99, 100) for b in range(40) if abs(a**b) <= 2**info.nmant]
    assert value("power", *zip(*pairs, strict=True)) == [a**b for a, b in pairs]
    roots = np.arange(1, 250)
    assert value("cbrt", -(roots**3)) == (-roots).tolist()
    assert value("power", roots**2, 0.5) == value("hypot", roots, 0) == roots.tolist()
    assert value("hypot", 3 * roots, 4 * roots) == (5 * roots).tolist()
    eighth = float(dtype(math.pi / 4))
    assert value("arctan2", [1, 1, 0], [1, 0, -1]) == [eighth, 2 * eighth, 4 * eighth]
    assert value("arcsin", [1]) == value("arctan", [np.inf]) == value("arccos", [0]) == [2 * eighth]
    assert value("arccos", [-1]) == [4 * eighth]
    assert value("cosh", [0]) == value("erfc", [0]) == value("erf", [7]) == value("cos", [0]) == [1]
    assert value("sin", [math.pi / 2]) == value("tanh", [30]) == value("exp", [0]) == [1]


@pytest.mark.parametrize("target", [Target(), AVX2], ids=["host", "avx2"])
@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32, np.uint8])
def test_division_of_integers(dtype, target):
    def body(b, x, y):
        seven = constant(dtype(7), x.type)
        return [b.emit(op, x, by) for op in (ops.FLOOR_DIVIDE, ops.REMAINDER) for by in (y, seven)]

    run, random = mapped([dtype] * 2, body, target), np.random.default_rng(0)
    for top, bottom in itertools.product([3, 7, 31, 49, 50, 51, 54, 63], repeat=2):
        x, y = (random.integers(-(2**bits), 2**bits, 300) for bits in (top, bottom))
        if np.dtype(dtype).kind == "u":
            x, y = abs(x), abs(y)
        x, y = x.astype(dtype), y.astype(dtype)
        with np.errstate(all="ignore"):
            x[100:200] = x[100:200] // y[100:200] * y[100:200] - (x[:100] & 1)  # near a multiple
            np.testing.assert_array_equal(run(x, y), [x // y, x // 7, x % y, x % 7])
