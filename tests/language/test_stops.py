"""Code that a call never runs does not stop it."""

import pickle

import numpy as np
import pytest
from support import agrees

import letrec

VERBOSE = False
NO_SOURCE = eval("lambda x: x")


def guarded(x, trail):
    trail.append(x)
    try:
        if x < 0:
            return len(pickle.loads(x))
        if x > 10:
            return NO_SOURCE(x)
    except BaseException:
        return -1.0
    finally:
        trail.append(0.0)
    return x * x


def test_a_stop_ends_only_the_call_that_reaches_it(target):
    compiled = agrees(guarded, target, (3.0, [1.0]))
    for x, cause, line in (-1.0, "pickle.loads", "len(pickle.loads(x))"), (11.0, "source", ""):
        trail = [1.0]
        with pytest.raises(letrec.CompileError, match=cause) as caught:
            compiled(x, trail)
        assert line in str(caught.value)
        assert trail == [1.0, x]
    assert len(compiled.specializations) == 1


def test_derivatives_pass_stops_by():
    def f(x):
        return pickle.loads(x) if x < 0 else x**3

    curvature = letrec.grad(letrec.grad(f))
    assert curvature(2.0) == 12
    with pytest.raises(letrec.CompileError, match=r"pickle\.loads"):
        curvature(-2.0)


def test_explain_lists_the_stops():
    text = letrec.jit(guarded).explain(3.0, [1.0])
    assert text.count("The call stops") == 2
    assert "len(pickle.loads(x))" in text


def test_what_every_path_reaches_is_refused_before_the_call():
    def inner(x):
        return open(x) if x > 5 else x

    def f(x, trail):
        trail.append(inner(x))
        return pickle.loads(x)

    trail = [1.0]
    with pytest.raises(letrec.CompileError, match=r"pickle\.loads"):
        letrec.jit(f, target="interpret")(1.0, trail)
    assert trail == [1.0]


def test_a_raise_is_a_way_past_a_stop():
    def f(x):
        if x < 0:
            raise ValueError(x)
        return pickle.loads(x)

    agrees(f, "interpret", (-1.0,))


def test_an_invalid_operation_raises_as_in_python_where_it_is_reached():
    def f(x, scale=None):
        if x > 1:
            return x * scale
        return misspelt if x < 0 else x  # noqa: F821

    agrees(f, "interpret", (0.5,), (2.0,), (-1.0,))


def by_method(x, method="square", check=False):
    if VERBOSE or check:
        print(pickle.loads(x))
    if method in ("square", "twice"):
        return x * x if method == "square" else 2 * x
    return pickle.loads(x)


def with_options(x, trail, check):
    trail.append(x)
    return by_method(x, check=check) + by_method(x, "twice")


def test_flags_and_options_that_guard_a_stop_are_folded(monkeypatch):
    compiled = agrees(with_options, "interpret", (3.0, [1.0], False), (4.0, [1.0], False))
    assert len(compiled.specializations) == 1
    assert "stops" not in compiled.explain(3.0, [1.0], False)
    for check, verbose in (True, False), (False, True):
        monkeypatch.setitem(globals(), "VERBOSE", verbose)
        with pytest.raises(letrec.CompileError, match=r"pickle\.loads"):
            compiled(3.0, trail := [1.0], check)
        assert trail == [1.0]


def test_data_that_guards_a_stop_is_not_compiled_in():
    def f(name, count):
        return pickle.loads(name) if name == "stored" or count > 5 else count

    compiled = agrees(f, "interpret", ("a", 1), ("b", 2))
    assert len(compiled.specializations) == 1


def test_closures_with_a_stop_share_their_code():
    def scaled(factor):
        return lambda x: pickle.loads(x) if x < 0 else factor * x

    compiled = letrec.jit(lambda f, x: f(x), target="interpret")
    assert [compiled(scaled(factor), 2.0) for factor in (1.0, 3.0)] == [2, 6]
    assert len(compiled.specializations) == 1


def test_a_handler_whose_types_never_settle_is_a_stop():
    def f(x, y):
        for _ in range(3):
            try:
                x = x + y
            except ValueError:
                x = x[None]
        return x.sum()

    compiled = agrees(f, "interpret", (np.ones(2), np.ones(2)))
    with pytest.raises(letrec.CompileError, match="numbers of axes"):
        compiled(np.ones(2), np.ones(3))
