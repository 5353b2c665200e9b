"""Arguments that are not what they seem."""

import copy
import pickle

import numpy as np
import pytest
from robustness.support import Link, chain, total
from scripts import in_fresh_process

import letrec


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


class Gauge:
    def __init__(self):
        self.level, self.capacity = 1.0, 4.0

    def calibrate(self):
        self.offset = 0.5


def reading(gauge):
    return gauge.level / gauge.capacity + getattr(gauge, "offset", 0.0)


def test_an_attribute_that_only_some_instances_have_is_seen():
    run, plain, calibrated = letrec.jit(reading), Gauge(), Gauge()
    assert run(plain) == run(calibrated) == 0.25
    calibrated.calibrate()
    assert [run(calibrated), run(plain), run(Gauge())] == [0.75, 0.25, 0.25]


def test_private_layouts_are_tested_before_they_are_read():
    from letrec.native import cpython, instances
    from letrec.native.assembly import I32, Field

    cpython.check_layouts()
    cpython.ARRAY_FLAGS = Field(cpython.ARRAY_FLAGS.offset + 8, I32)
    with pytest.raises(letrec.CompileError, match="not laid out"):
        cpython.check_layouts()

    def storage():
        instances._layouts_agree.cache_clear()
        return np.frombuffer(instances.plan(Link, ("next",), False), np.uint64)[1]

    chain(1)
    assert storage() == instances.Storage.VALUES
    instances._SHARED_KEYS -= 8
    assert storage() == instances.Storage.UNKNOWN


def test_a_first_call_refuses_to_run_on_a_layout_that_it_does_not_know(tmp_path, monkeypatch):
    monkeypatch.setenv("LETREC_CACHE_DIR", str(tmp_path))  # stored code has passed the test
    script = """if True:
        import letrec
        from letrec.native import cpython
        from letrec.native.assembly import I32, Field
        from robustness.support import chain, total
        cpython.ARRAY_FLAGS = Field(cpython.ARRAY_FLAGS.offset + 8, I32)
        try:
            letrec.jit(total)(chain(3))
        except Exception as error:
            print(error)
    """
    assert "not laid out" in in_fresh_process(script)
