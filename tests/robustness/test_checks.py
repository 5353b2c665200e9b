"""What Python refuses at run time, and arguments that are not what they seem."""

import copy
import pickle
import sys

import numpy as np
import pytest
from robustness.support import Link, chain, total
from support import agrees

import letrec


def faulty(case, n, x, items, table):
    if case == 0:
        return x[n] + items[n] + (1.0, 2.0)[n]
    if case == 1:
        return (x + x[:n]).sum()
    if case == 2:
        return x[:n] @ x + x.reshape(n, -1)[0, 0]
    if case == 3:
        a, b = items[:n]
        return a + b
    if case == 4:
        return 1 / n + 1 // (n - 1) + 1 % (n - 2) + 1.0 / (n - 3.0)
    if case == 5:
        return 10.0 ** (n * 200.0) + int(float(n) * 1e308 * 1e308)
    if case == 6:
        if n:
            late = 1.0
        return late
    if case == 7:
        return table[n]
    x[n] = 5.0
    return items.pop(n)


def test_checks_raise_what_python_raises():
    calls = [
        (case, n, np.arange(3.0), [1.0, 2.0], {1: 1.0})
        for case in range(9)
        for n in (0, 1, 2, 3, -1, -4, 2**63 - 1 if case in (0, 7, 8) else 4)
    ]
    run = agrees(faulty, "native", *calls)
    with pytest.raises(ValueError, match="read-only"):
        run(8, 0, np.broadcast_to(1.0, 3), [1.0], {1: 1.0})


def arithmetic(case, a, b):
    match case:
        case 0:
            return a + b
        case 1:
            return a - b
        case 2:
            return a * b
        case 3:
            return a // b
        case 4:
            return -a
        case 5:
            return abs(a)
        case 6:
            return a << abs(b % 70)
    return a ** abs(b % 70)


def test_an_int_is_exact_or_raises():
    run, edges = letrec.jit(arithmetic), [-(2**63), -(2**32), -1, 1, 3, 2**32, 2**63 - 1]
    for args in ((case, a, b) for case in range(8) for a in edges for b in edges):
        if -(2**63) <= (want := arithmetic(*args)) < 2**63:
            assert run(*args) == want
        else:
            with pytest.raises(OverflowError):
                run(*args)


def use(x):
    return (x * 2).sum(axis=0), x.T @ x, x[::-1]


def test_odd_strides_and_empty_arrays_are_right():
    x, run = np.arange(24.0).reshape(4, 6), letrec.jit(use)
    views = [x[::-1, ::-2], np.broadcast_to(x[0], (5, 6)), np.broadcast_to(x[:, :1], (4, 9))]
    for view in [*views, x[:0], x[:, :0], x.T, np.lib.stride_tricks.sliding_window_view(x[0], 3)]:
        for got, want in zip(run(view), use(view), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


class Subclass(np.ndarray):
    pass


def test_arrays_that_compiled_code_cannot_read_are_refused_by_name():
    x, run = np.ones((2, 2)), letrec.jit(use)
    run(x)
    for name, odd in {
        "aligned": np.frombuffer(bytes(33), offset=1).reshape(2, 2),
        "byte-swapped": x.astype(">f8"),
        "MaskedArray": np.ma.array(x, mask=np.eye(2)),
        "Subclass": x.view(Subclass),
    }.items():
        with pytest.raises(letrec.CompileError, match=name):
            run(odd)


def test_a_field_may_change_type_between_calls_and_deep_inside_one_tree():
    run, links = letrec.jit(total), chain(3000)
    assert run(links) == total(links)
    last = links
    while last.next:
        last = last.next
    for value in (7, np.arange(2.0), True):
        last.value = value
        np.testing.assert_array_equal(run(links), total(links))
    last.value = "text"
    with pytest.raises(TypeError):
        run(links)
    del last.value
    with pytest.raises(AttributeError):
        run(links)


def test_attributes_are_found_however_an_instance_stores_them():
    class Point:
        def __init__(self, **fields):
            for name, value in fields.items():
                setattr(self, name, value)

    run = letrec.jit(lambda p: p.x - p.y)
    points = [Point(x=5.0, y=1.0), Point(y=1.0, x=5.0), *(Point(x=5.0, y=0.0) for _ in range(4))]
    vars(points[2])["y"] = 1.0
    points[3].__dict__ = {"y": 1.0, "x": 5.0}
    del points[4].y
    points[4].y = 1.0
    vars(points[5]).update({str(i): 0.0 for i in range(40)}, y=1.0)
    for point in [*points, copy.copy(points[0]), *points]:
        assert run(point) == 4
    Point.y = property(lambda self: 2.0)
    assert run(points[0]) == 3
    ours = letrec.jit(total)
    assert ours(chain(5)) == ours(pickle.loads(pickle.dumps(chain(5)))) == 10


def test_private_layouts_are_tested_before_they_are_read():
    from letrec.native import cpython, instances
    from letrec.native.assembly import I32, Field

    cpython.check_layouts()
    cpython.ARRAY_FLAGS = Field(cpython.ARRAY_FLAGS.offset + 8, I32)
    with pytest.raises(RuntimeError, match="not laid out"):
        cpython.check_layouts()

    def storage():
        instances._layouts_agree.cache_clear()
        return np.frombuffer(instances.plan(Link, ("next",), False), np.uint64)[1]

    chain(1)
    assert storage() == instances.Storage.VALUES or sys.version_info >= (3, 14)
    instances._SHARED_KEYS -= 8
    assert storage() == instances.Storage.UNKNOWN
