"""From a call to its code: what is shared, what the guards see, and what is kept alive."""

import functools
import gc
import math
import sys
import weakref

import numpy as np
import pytest

import letrec
from letrec.native.jit import linker

SCALE = 2.0
AXIS = 0


def helper(x, by=math.sqrt):
    return abs(by(x)) * SCALE


def square(x):
    return x * x


def python_frames(function, *args, **keywords):
    """The result of a call, and the names of the Python functions that it ran."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        result = function(*args, **keywords)
    finally:
        sys.setprofile(None)
    return result, names


def test_a_repeated_call_runs_no_python():
    class Model:
        def scale(self, x):
            return 3 * x

    offset = 1.0

    @letrec.jit
    def f(x, *, k=2):
        return helper(x) + Model().scale(x) + offset + k

    calls = [((4.0,), {}), ((4,), {}), ((np.float64(4),), {}), ((4.0,), {"k": 5})]
    results = [f(*args, **keywords) for args, keywords in calls]
    assert results == [19.0, 19.0, 19.0, 22.0]
    assert [python_frames(f, *a, **k) for a, k in calls] == [(r, []) for r in results]


@pytest.mark.slow
def test_native_guards_see_every_kind_of_change(monkeypatch):
    class Base:
        def value(self):
            return 1

    class Model(Base):
        pass

    module, finish = sys.modules[__name__], round

    def f(x, axis):
        sums = np.ones((2, 3)).sum(AXIS).size + 10 * np.ones((2, 3)).sum(axis).size
        return finish(helper(x) + Model().value() + sums)

    compiled, axis = letrec.jit(f), 0
    results = [compiled(4.0, axis), compiled(4.0, axis)]
    for holder, name, value in [
        (module, "SCALE", 100.0),
        (module, "AXIS", 1),
        (helper, "__defaults__", (square,)),
        (module, "abs", lambda x: -x),
        (Model, "value", lambda self: 5),
        (helper, "__code__", (lambda x, by: by(x)).__code__),
        (f.__closure__[1], "cell_contents", lambda x: -x),
    ]:
        monkeypatch.setattr(holder, name, value, raising=False)
        results.append(compiled(4.0, axis))
        assert results[-1] == f(4.0, axis) != results[-2]
    assert compiled(4.0, 1) == f(4.0, 1) != results[-1]
    monkeypatch.undo()
    assert compiled(4.0, axis) == results[0]


def test_an_equal_constant_is_the_same_and_one_of_another_class_is_not(compilations):
    compiled = letrec.jit(lambda a, axes: a.sum(axes))
    a = np.ones((2, 3, 4))
    assert [compiled(a, (0, k)).size for k in (1, 1, 2, 1)] == [4, 4, 3, 4]
    assert len(compilations()) == 2
    with pytest.raises(letrec.CompileError):
        compiled(a, (0, 1.0))


@pytest.mark.slow
def test_dispatch_keeps_no_reference(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "SCALE", data := np.ones(2))
    compiled, x = letrec.jit(lambda x: helper(x[0])), np.ones(1)
    compiled(x), compiled(x.astype(np.float32))
    watched = [data, x, helper, helper.__code__, helper.__defaults__, abs]
    gc.collect()
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        compiled(x)
    assert list(map(sys.getrefcount, watched)) == before


def test_a_call_with_very_many_arguments():
    compiled = letrec.jit(lambda *xs: xs[0] + xs[-1])
    assert [compiled(*range(1, n)) for n in (64, 64, 65, 65)] == [64, 64, 65, 65]


@pytest.mark.slow
def test_a_second_object_for_a_function_compiles_nothing(compilations):
    class Model:
        def __init__(self, k):
            self.k = k

        def __call__(self, x):
            return self.k * x

        loss = __call__

    def f(x):
        return 2 * x * x

    preset = functools.partial(f)
    for k in (1.0, 2.0, 3.0):
        assert letrec.grad(f)(k) == letrec.grad(letrec.jit(f))(k) == letrec.grad(preset)(k) == 4 * k
        assert letrec.jit(f)(k) == f(k)
        assert letrec.grad(Model(k).loss)(0.0) == letrec.grad(Model(k))(0.0) == k
        gc.collect()
    assert len(compilations()) == 5


@pytest.mark.slow
def test_the_code_of_a_lambda_is_kept_once_it_recurs_but_not_its_data(compilations):
    def step(batch):
        return letrec.grad(lambda w: (w * batch).sum())(1.0)

    for size in range(20, 25):
        reference = weakref.ref(batch := np.ones(size))
        assert step(batch) == size
    del batch
    gc.collect()
    assert (len(compilations()), reference()) == (2, None)


def test_a_new_object_sees_a_patch_to_a_library(monkeypatch):
    def f():
        return math.pi

    assert letrec.jit(f)() == math.pi
    monkeypatch.setattr(math, "pi", 3.0)
    assert letrec.jit(f)() == 3.0


@pytest.mark.slow
def test_code_goes_when_its_function_does(monkeypatch):
    def f(x):
        return x - 1

    class Watched(linker.Library):
        def __init__(self, *args):
            super().__init__(*args)
            libraries.add(self)

    libraries = weakref.WeakSet()
    letrec.jit(abs)(1.0)
    monkeypatch.setattr(linker, "Library", Watched)
    letrec.jit(f)(1.0)
    gc.collect()
    assert len(libraries) == 1
    del f
    gc.collect()
    assert len(libraries) == 0


def test_a_call_keeps_no_receiver_alive():
    class Model:
        def loss(self, x):
            return x

    reference = weakref.ref(model := Model())
    assert letrec.grad(model.loss)(1.0) == 1.0
    del model
    gc.collect()
    assert reference() is None


def test_the_log_says_why_a_call_compiled(compilations, monkeypatch):
    def f(x):
        return square(x)

    compiled = letrec.jit(letrec.grad(f), target="interpret")
    compiled(1.0), compiled(np.float32(1))
    monkeypatch.setattr(sys.modules[__name__], "square", abs)
    compiled(1.0)
    reasons = "first call", "the arguments or the globals have new types", "`square` has changed"
    assert compilations() == [f"compiling grad({f.__qualname__}): {text}" for text in reasons]


def test_jit_can_be_disabled_but_derivatives_still_compile(monkeypatch):
    def f(x):
        return sys._getframe().f_code.co_name, x + 2**70

    monkeypatch.setenv("LETREC_DISABLE_JIT", "1")
    assert letrec.jit(f)(1) == ("f", 1 + 2**70)
    assert letrec.jit(letrec.grad(letrec.jit(square)))(3.0) == 6.0


def test_a_patch_of_a_library_is_seen_by_the_next_call(target, monkeypatch):
    compiled = letrec.jit(lambda x: np.cbrt(x) + math.pi, target=target)
    assert compiled(8.0) == compiled(8.0) == 2 + math.pi
    with monkeypatch.context() as patch:
        patch.setattr(np, "cbrt", lambda x: -x)
        assert compiled(8.0) == math.pi - 8
        patch.setattr(math, "pi", 3.0)
        assert compiled(8.0) == -5
    assert compiled(8.0) == 2 + math.pi
