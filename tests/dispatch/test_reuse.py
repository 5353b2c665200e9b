"""From a call to its code: sharing, native guards, threads, forks, signals and pickles."""

import copy
import functools
import gc
import logging
import math
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import letrec
from letrec import compilation
from letrec.native import linker

SCALE = 2.0
AXIS = 0


def helper(x, by=math.sqrt):
    return abs(by(x)) * SCALE


@letrec.jit
def cube(x):
    return x**3


def square(x):
    return x * x


@pytest.fixture
def compilations(caplog, monkeypatch):
    """With the disk cache off, a function that gives the reasons logged so far."""
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    caplog.set_level(logging.INFO, "letrec")
    return lambda: [text for text in caplog.messages if text.startswith("compiling")]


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
    assert python_frames(compiled, 4.0, axis)[0] == results[0]


def test_an_equal_constant_is_the_same_and_one_of_another_class_is_not(compilations):
    compiled = letrec.jit(lambda a, axes: a.sum(axes))
    a = np.ones((2, 3, 4))
    assert [compiled(a, (0, k)).size for k in (1, 1, 2, 1)] == [4, 4, 3, 4]
    assert len(compilations()) == 2
    with pytest.raises(letrec.CompileError):
        compiled(a, (0, 1.0))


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


def test_threads_that_call_at_once_compile_once(compilations):
    def f(x):
        return x * 5

    compiled, barrier = letrec.jit(f), threading.Barrier(6)

    def work(index):
        barrier.wait()
        function = compiled if index % 2 else letrec.jit(f)
        return [function(x) for x in (index, float(index)) * 200]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [[5 * index] * 400 for index in range(6)]
    assert (len(compilations()), len(compiled.specializations)) == (2, 2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_compiles(compilations, monkeypatch):
    inside, run_passes = threading.Event(), compilation.run_passes

    def slowly(*args, **options):
        inside.set()
        threading.Event().wait(0.2)
        run_passes(*args, **options)

    monkeypatch.setattr(compilation, "run_passes", slowly)
    limit = sys.getrecursionlimit()

    def child():
        is_normal = gc.isenabled() and sys.getrecursionlimit() == limit
        os._exit(letrec.jit(lambda x: x + 3)(4) if is_normal else 1)

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(letrec.jit(lambda x: x + 2), 4)
        inside.wait()
        (process := multiprocessing.get_context("fork").Process(target=child, daemon=True)).start()
        process.join(30)
        assert (process.exitcode, result.result()) == (7, 6)


def test_ctrl_c_at_any_point_of_a_compilation_leaves_all_usable(compilations):
    def run(stop_at):
        """Interrupts the nth Python call of a compilation, and gives the number of calls."""
        count = 0

        def profile(frame, event, _):
            nonlocal count
            if event == "call" and (count := count + 1) == stop_at:
                signal.raise_signal(signal.SIGINT)

        def f(x):
            return math.sin(x) * x

        compiled = letrec.grad(functools.partial(f))
        sys.setprofile(profile)
        try:
            compiled(0.0)
        except KeyboardInterrupt:
            interrupted.append(stop_at)
        finally:
            sys.setprofile(None)
        assert compiled(1.0) == pytest.approx(math.cos(1) + math.sin(1))
        return count

    interrupted = []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    state = sys.getrecursionlimit(), gc.isenabled(), signal.getsignal(signal.SIGINT)
    run(0)
    total = run(0)
    points = [int(total * fraction) for fraction in (0.01, 0.2, 0.4, 0.6, 0.8, 0.95, 0.98)]
    for point in points:
        run(point)
    assert len(interrupted) >= len(points) - 1  # Python drops one that lands in a finalizer
    assert state == (sys.getrecursionlimit(), gc.isenabled(), signal.getsignal(signal.SIGINT))


def test_pickles_and_copies():
    assert pickle.loads(pickle.dumps(cube)) is copy.deepcopy(cube) is cube
    assert pickle.loads(pickle.dumps(letrec.value_and_grad(square)))(3.0) == (9.0, 6.0)
    assert pickle.loads(pickle.dumps(letrec.grad(cube)))(2.0) == 12.0
    local = letrec.jit(lambda x: x + 1, target="interpret")
    assert local(1) == pickle.loads(cloudpickle.dumps(local))(1) == 2


MAIN = """
import multiprocessing, pickle, sys, cloudpickle, letrec

def less(n):
    return n - 1

@letrec.jit
def factorial(n):
    return n * factorial(less(n)) if n else 1

if __name__ == "__main__":
    print(factorial(4), pickle.loads(pickle.dumps(factorial)) is factorial)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(factorial, [5]))
    open(sys.argv[1], "wb").write(cloudpickle.dumps(factorial))
"""


def test_a_function_of_a_script_reaches_other_processes(tmp_path):
    (script := tmp_path / "script.py").write_text(MAIN)
    command = [sys.executable, script, tmp_path / "sent"]
    assert subprocess.check_output(command, text=True).split() == ["24", "True", "120"]
    received = pickle.loads((tmp_path / "sent").read_bytes())
    assert (received(6), received.__qualname__) == (720, "factorial")
