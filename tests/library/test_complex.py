"""Complex arrays where the table of cases does not reach: branch cuts, lengths and the boundary."""

from dataclasses import dataclass

import numpy as np
import pytest
from library.harness import Case, compiled

import letrec


def test_functions_are_accurate_on_both_sides_of_their_cuts():
    names = "sqrt log log1p arcsin arccos arctan arcsinh arccosh arctanh abs sign reciprocal tanh"
    function = Case(", ".join(f"np.{name}(cv)" for name in names.split())).function
    sizes = np.array([0, 1e-30, 1e-8, 0.3, 0.999, 1.001, 2, 400, 1e30])
    line = np.concatenate([sizes, -sizes])
    plane = np.empty((len(line), len(line)), complex)
    plane.real, plane.imag = line[:, None], line
    z = plane[plane != 0]
    results = zip(
        names.split(), letrec.jit(function, target="interpret")(z), function(z), strict=True
    )
    for name, ours, theirs in results:
        np.testing.assert_allclose(ours, theirs, 4e-15, 3e-16 * (name == "log1p"), err_msg=name)


def test_transforms_of_every_kind_of_length(target):
    transform = letrec.jit(Case("np.fft.fft(cm)").function, target=target)
    random = np.random.default_rng(0)
    for length in [*range(1, 19), 97, 101, 202, 243, 1000, 1024, 4099]:
        z = random.normal(size=(2, length)) + 1j * random.normal(size=(2, length))
        np.testing.assert_allclose(transform(z), np.fft.fft(z), 0, 4e-15 * length**0.5 * 4)


@dataclass
class Mode:
    amplitudes: np.ndarray
    phase: complex


def turn(mode):
    mode.amplitudes[1:] *= mode.phase
    mode.phase = mode.amplitudes[0]
    return mode.amplitudes, mode.amplitudes.real, mode.amplitudes.imag


def test_fields_are_written_and_parts_come_back_as_views(target):
    for length in (1, 3):
        ours, theirs = (Mode(np.arange(length, dtype=np.complex64) + 2j, 1j) for _ in range(2))
        whole, real, imag = letrec.jit(turn, target=target)(ours)
        turn(theirs)
        assert whole is ours.amplitudes and repr(ours) == repr(theirs)
        real[0], imag[0] = 5, 7
        assert real.dtype == np.float32 and whole[0] == 5 + 7j


def power(mode):
    return np.sum(abs(mode.amplitudes) ** 2) + mode.phase.imag


def descend(mode):
    return letrec.tree_map(lambda x, slope: x - slope / 2, mode, letrec.grad(power)(mode))


@pytest.mark.parametrize("run", [descend, letrec.jit(descend, target="interpret")])
def test_a_gradient_points_uphill_in_both_parts(run):
    moved = run(Mode(np.array([3 - 4j, 0]), np.complex128(1)))
    np.testing.assert_allclose(moved.amplitudes, [0, 0], atol=1e-15)
    assert repr(moved.phase) == repr(np.complex128(1 - 0.5j))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_infinities_and_nans_fall_in_the_same_parts_as_numpys(dtype):
    names = "sqrt exp log sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"
    calls = [f"np.{name}(cv)" for name in names.split()]
    texts = [*calls, "np.reciprocal(cv)", "cv / (cv * 0).real", "np.power(cv, [-1.5])", "cv**-1"]
    function, candidate = compiled(", ".join(texts), "interpret")
    largest = float(np.finfo(dtype).max)
    parts = 0.0, 1.0, -2.0, np.log(largest) + 0.25, largest * 0.8, np.inf, -np.inf, np.nan
    z = np.array([complex(x, y) for x in parts for y in parts], dtype)
    with np.errstate(all="ignore"):
        for text, got, want in zip(texts, candidate(z), function(z), strict=True):
            for ours, theirs in (got.real, want.real), (got.imag, want.imag):
                np.testing.assert_allclose(ours, theirs, 1e-4, 1e-30, err_msg=text)
