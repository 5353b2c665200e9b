"""The table of cases against NumPy and against finite differences.

Every case runs in single precision, which shows most mistakes in promotion, and is differentiated
in double precision. Most of those runs are marked `slow`, and two thirds of those `sweep` too.
Other dtypes, the other derivatives, `vmap` and native code get a sample.
With `LETREC_EXHAUSTIVE` set they get every case, and each expression also runs alone, so that one
that raises hides no other.
"""

import numpy as np
import pytest
from library.cases import CASES
from library.derivatives import (
    check_blocks,
    check_gradient,
    check_higher_derivatives,
    check_mapped,
    check_sparse,
    weighted_sum,
)
from library.harness import EXHAUSTIVE, Case, Refused, check_values, outcome

import letrec


def sample(cases, step, start=0):
    return cases if EXHAUSTIVE else cases[start::step]


def taking(dtype):
    return [case for case in CASES if case.floats and np.dtype(dtype).name not in case.without]


def runs(cases, *settings, quick_one_in=1):
    names = [getattr(setting, "__name__", setting) for setting in settings]
    return [
        pytest.param(
            case,
            *settings,
            id="-".join([*map(str, names), case.text[:50]]),
            marks=[pytest.mark.slow, *[pytest.mark.sweep] * (index % 3 > 0)]
            * (index % quick_one_in > 0),
        )
        for index, case in enumerate(cases)
    ]


DIFFERENTIABLE = [case for case in CASES if weighted_sum(case)]
REAL = [
    case for case in taking(complex) if not (case.raises or any(n[0] == "c" for n in case.floats))
]
SMOOTH = [case for case in DIFFERENTIABLE if "second" not in case.without]
PARTS = [part for case in CASES for part in case.parts()] if EXHAUSTIVE else []


@pytest.mark.parametrize(
    ("case", "dtype", "target"),
    [
        *runs(CASES, np.float32, "interpret", quick_one_in=9),
        *runs(PARTS, np.float64, "interpret"),
        *runs(sample(taking(np.int64), 20), np.int64, "interpret"),
        *runs(sample(taking(np.bool_), 40, 4), np.bool_, "interpret"),
        *runs(sample(taking(np.uint8), 40, 8), np.uint8, "interpret"),
        *runs(sample(CASES, 24, 3), np.float64, "native"),
    ],
)
def test_value(case, dtype, target):
    check_values(case, letrec.jit(case.function, target=target), dtype)


@pytest.mark.parametrize(
    ("case", "target"),
    [
        *runs(DIFFERENTIABLE, "interpret", quick_one_in=18),
        *runs(sample(DIFFERENTIABLE, 48, 5), "native"),
    ],
)
def test_gradient(case, target):
    check_gradient(case, target)


@pytest.mark.parametrize(
    ("case", "target"),
    [*runs(sample(SMOOTH, 48, 7), "interpret"), *runs(SMOOTH[11::160], "native")],
)
def test_forward_mode_and_second_derivatives(case, target):
    check_higher_derivatives(case, target)


@pytest.mark.parametrize(
    ("case", "target", "is_second"),
    [
        *runs(sample(DIFFERENTIABLE, 48, 2), "interpret", False, quick_one_in=4),
        *runs(sample(SMOOTH, 200, 1), "interpret", True),
    ],
)
def test_sparse_derivatives(case, target, is_second):
    check_sparse(case, target, is_second)


@pytest.mark.parametrize(
    ("case", "target"), runs(sample(DIFFERENTIABLE, 48, 9), "native", quick_one_in=6)
)
def test_vmap(case, target):
    check_mapped(case, target)


OF_REALS = [case for case in SMOOTH if not np.iscomplexobj(case.arguments()[0])]


@pytest.mark.parametrize(
    ("case", "target"), runs(sample(OF_REALS, 96, 13), "interpret", quick_one_in=6)
)
def test_blocks_of_directions(case, target):
    check_blocks(case, target)


def check_as_complex(case, target, dtype=np.complex128):
    """On complex inputs, each expression of a real case is right or is refused by name."""
    try:
        check_values(case, letrec.jit(case.function, target=target), dtype)
        works = not isinstance(outcome(case.function, case.arguments(dtype=dtype)), Exception)
    except Refused:
        works = False
    if not works:
        for part in case.parts():
            check_as_complex(part, target, dtype)
    elif weighted_sum(case, dtype):
        check_gradient(case, target, dtype)


@pytest.mark.parametrize(("case", "target"), runs(sample(REAL, 40, 2), "interpret"))
def test_complex_inputs_are_right_or_refused(case, target):
    check_as_complex(case, target)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda m: m[0] + 1e-9,
        lambda m: m[0].copy(),
        lambda m: m[0].astype(np.float32),
        lambda m: m[:1],
        lambda m: np.broadcast_to(m[0], m.shape[1:]),
        lambda m: m[0] if len(m) else 1 // 0,
        lambda m: np.nan_to_num(m[0], copy=False),
    ],
)
def test_the_harness_notices(wrong):
    with pytest.raises(AssertionError):
        check_values(Case("m[0]"), wrong)


@pytest.mark.parametrize("wrong", [lambda cv: cv.conj(), lambda cv: cv.real + 0j])
def test_the_harness_notices_imaginary_parts(wrong):
    with pytest.raises(AssertionError):
        check_values(Case("cv * 1"), wrong)
