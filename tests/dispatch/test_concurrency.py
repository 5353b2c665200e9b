"""Threads, forks and signals while a function compiles."""

import gc
import math
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import letrec
from letrec.driver import compilation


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
    inside, infer = threading.Event(), compilation._infer

    def slowly(*args, **options):
        inside.set()
        threading.Event().wait(0.2)
        return infer(*args, **options)

    monkeypatch.setattr(compilation, "_infer", slowly)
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

        f.__code__ = f.__code__.replace()  # a new definition, which shares no compiled code
        compiled = letrec.grad(f)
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
    state = sys.getrecursionlimit(), gc.isenabled(), signal.getsignal(signal.SIGINT)
    run(0)
    total = run(0)
    points = [int(total * fraction) for fraction in (0.01, 0.2, 0.4, 0.6, 0.8, 0.95, 0.98)]
    for point in points:
        run(point)
    assert len(interrupted) >= len(points) - 1  # Python drops one that lands in a finalizer
    assert state == (sys.getrecursionlimit(), gc.isenabled(), signal.getsignal(signal.SIGINT))


def test_a_recursion_limit_that_is_set_during_a_compilation_stays(compilations, monkeypatch):
    def meanwhile(*args, **options):
        sys.setrecursionlimit(limit + 1234)
        return infer(*args, **options)

    limit, infer = sys.getrecursionlimit(), compilation._infer
    monkeypatch.setattr(compilation, "_infer", meanwhile)
    try:
        assert letrec.jit(lambda x: x + 5)(1) == 6
        assert sys.getrecursionlimit() == limit + 1234
    finally:
        sys.setrecursionlimit(limit)
