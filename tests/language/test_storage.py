"""Numbers as people store them: in files, in half precision, in records and in `array.array`."""

import copy
from array import array
from functools import partial

import numpy as np
import pytest
from support import Programs, agrees, assert_same, refusal

import letrec

program = Programs()


@program(("d", 5), ("d", 0))
def typed_arrays_made_inside(code, n):
    data = array("d", [0]) * n
    for i in range(n):
        data[i] = i * i
    narrow = array("f", data[1:])
    narrow.append(0.1)
    narrow += narrow
    return sum(data), narrow, 4 in data, narrow[:1] == data[1:2], np.array(narrow), data.typecode


@program((array("B", [1, 2]), 255), (array("B", [1]), 256), (array("i", [1, 2]), -7))
def typed_arrays_from_outside(counts, last):
    counts[0] += 1
    counts.extend([3, last])
    del counts[1]
    return counts, counts.itemsize, counts[::-1].tolist(), list(reversed(counts)), bool(counts)


@program(array("q", [1, 2]), array("l", [1, 2]))
def slices_keep_the_typecode(counts):
    return counts[1:].typecode, counts * 2 + counts


@program(array("i", [1]))
def a_float_is_no_item_of_ints(counts):
    try:
        counts.append(1.5)
    except TypeError:
        return counts


class Tracker:
    def __init__(self):
        self.last = np.array([None, None])


@program(3.0)
def an_array_of_none_holds_a_place(z):
    tracker = Tracker()
    tracker.last = np.array([z, z])
    return tracker.last.sum()


@pytest.mark.parametrize(("function", "calls"), program)
def test_program(function, calls, target):
    agrees(function, target, *calls)


def test_slopes_pass_through_a_typed_array_but_it_has_none():
    def energy(x):
        return sum(item * item for item in array("d", [x, 2 * x]))

    assert letrec.grad(letrec.jit(energy, target="interpret"))(3.0) == 30
    assert "array" in refusal(letrec.grad(sum), array("d", [1.0]))
    assert "`np.array`" in refusal(np.asarray, array("d", [1.0]))
    shared = np.frombuffer(numbers := array("d", [1.0]))
    assert "another array shares" in refusal(lambda a, b: a[0] + b[0], numbers, shared)
    assert "array" in refusal(lambda a, b: a == b, array("d", [1.0]), shared)
    assert "dtype object" in refusal(lambda: Tracker().last[0])


def test_every_half_widens_and_narrows_as_in_numpy(target):
    def convert(halves, doubles):
        return halves.astype(np.float32), doubles.astype(np.float16), float(halves[15361])

    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)].astype(float))
    ties = (finite[1:] + finite[:-1]) / 2
    doubles = np.r_[finite, ties, np.nextafter(ties, 0), 65519.9, 65520, -1e300, 1e-300, np.nan]
    with np.errstate(all="ignore"):
        wanted = convert(halves, doubles)
    for got, want in zip(letrec.jit(convert, target=target)(halves, doubles), wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_halves_are_data_under_a_derivative():
    stored = np.float16([1.0, 2.5])
    assert_same(letrec.grad(lambda w, x: w @ x)(np.ones(2), stored), np.array([1.0, 2.5]))
    assert "float16" in refusal(letrec.grad(lambda x: x.astype(float).sum()), stored)
    assert "float16" in refusal(np.sum, stored)


def test_fields_of_packed_records():
    def mix(a, b):
        b[1:] += a[:-1] * 2
        return a @ b.T, a[0] @ b.T, np.sort(a[:, 0]), np.fft.rfft(a), np.linalg.norm(b, 2)

    table = np.zeros((40, 33), [("tag", "i1"), ("a", "f8"), ("b", "f8")])
    table["a"], table["b"] = np.random.default_rng(0).normal(size=(2, *table.shape))
    twin = table.copy()
    assert_same(letrec.jit(mix)(table["a"], table["b"]), mix(twin["a"], twin["b"]))
    assert table.tobytes() == twin.tobytes()


def test_a_mapped_file_is_read_and_written(tmp_path, target):
    def double(x):
        x[1:] *= 2
        x.flush()
        return x.sum()

    mapped = np.memmap(tmp_path / "x", float, "w+", shape=3)
    mapped[:] = 1, 2, 3
    assert letrec.jit(double, target=target)(mapped) == 11
    assert np.fromfile(tmp_path / "x").tolist() == [1, 4, 6]
    assert "read it outside" in refusal(lambda x: x.filename, mapped)


def weighted(w, data, *, scale=1.0):
    data[0] += 1
    return scale * np.sum(w * data)


def test_fresh_partials_share_their_code_and_keep_their_own_arguments():
    slopes = []
    for size in (1, 2, 3):
        data = np.ones(size)
        twin = copy.deepcopy(made := partial(weighted, data=data, scale=float(size)))
        slopes.append(letrec.grad(made))
        assert slopes[-1](2.0) == twin(1.0)
        assert data[0] == 2
    assert len({id(each._dispatcher._pool) for each in slopes}) == 1
