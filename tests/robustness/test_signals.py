"""Signal handlers share a call's objects, and their exceptions reach its own handlers."""

import contextlib
import itertools
import math
import random
import signal
from dataclasses import dataclass, field

import numpy as np
import pytest

import letrec

FOREVER = 10**15


class Timeout(Exception):
    pass


@dataclass
class State:
    steps: int = 0
    stop: bool = False
    notes: list = field(default_factory=lambda: [""])
    counts: dict = field(default_factory=lambda: {0: 0})

    def __enter__(self):
        return self

    def __exit__(self, cls, error, traceback):
        self.notes.append("left" if cls is None else cls.__name__)
        return cls is Timeout


@contextlib.contextmanager
def after_a_moment(handler):
    before = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def fork(depth):
    return fork(depth - 1) + fork(depth - 1) if depth > 0 else 1


def spin(state, kind, trips):
    for step in range(trips):
        state.steps += 1
        if kind == 1:
            state.counts[step % 7] = fork(60)
        elif kind == 2:
            state.counts[step % 7] = len(str(step + random.random()))
        elif kind == 3:
            letrec.callback(math.sin, 1.0, result_like=0.0)
        elif kind == 4:
            state.counts[0] = int(np.sum(np.sin(np.arange(1e5) + step)))


@contextlib.contextmanager
def noting(state):
    try:
        yield
    finally:
        state.notes.append("generator")


def guarded(state, kind, trips):
    try:
        with state, noting(state):
            spin(state, kind, trips)
    except KeyboardInterrupt:
        state.notes.append("caught")
    except ValueError:
        state.notes.append("value")
    finally:
        state.notes.append("finally")


@pytest.mark.parametrize("target", ["native", "interpret"])
@pytest.mark.slow
def test_handlers_run_as_in_cpython(target):
    compiled = letrec.jit(guarded, target=target)
    compiled(State(), 0, 1)

    def outcome(function, kind, cls):
        def handler():
            raise cls

        state, escaped = State(), None
        try:
            with after_a_moment(handler):
                function(state, kind, FOREVER)
        except BaseException as error:
            escaped = type(error)
        return state.notes, state.steps > 0, escaped

    classes = itertools.cycle([KeyboardInterrupt, Timeout, SystemExit, ValueError])
    for kind, cls in zip([0, 1, 2, 3, 4, 0, 0, 0], classes, strict=False):
        assert outcome(compiled, kind, cls) == outcome(guarded, kind, cls)


def interrupt():
    raise KeyboardInterrupt


def test_a_try_inside_a_loop_and_a_loop_outside_any(target):
    def run(first, second):
        best = 0.0
        for step in range(first):
            try:
                best = max(best, math.sin(step))
            except BaseException:
                return best
        for step in range(second):
            best += math.sin(step)
        return -1.0

    compiled = letrec.jit(run, target=target)
    compiled(0, 0)
    with after_a_moment(interrupt):
        assert compiled(FOREVER, 0) > 0.9
    with pytest.raises(KeyboardInterrupt), after_a_moment(interrupt):
        compiled(0, FOREVER)


@pytest.mark.slow
def test_a_gradient_goes_on_from_an_interrupt(target):
    def loss(x, state, trips):
        total = 0.0
        with contextlib.suppress(KeyboardInterrupt):
            for _ in range(trips):
                total += x * x
                state.steps += 1
        return total

    slope, state = letrec.jit(letrec.grad(loss), target=target), State()
    slope(1.5, State(), 1)
    with after_a_moment(interrupt):
        assert slope(1.5, state, 10**9) == 3.0 * state.steps
    assert 0 < state.steps < 10**9


def test_a_handler_sees_the_writes_so_far_and_stops_the_loop(target):
    def run(state):
        while not state.stop:
            state.steps += 1
            state.counts[0] += 1
        state.notes.append("end")

    def handler():
        seen.append((state.steps, state.counts[0]))
        state.notes.append("signal")
        state.stop = True

    compiled, state, seen = letrec.jit(run, target=target), State(), []
    compiled(State(stop=True))
    with after_a_moment(handler):
        compiled(state)
    assert state.notes == ["", "signal", "end"]
    assert state.steps - seen[0][0] <= 1
    assert state.steps - seen[0][1] <= 1


def test_a_write_of_a_handler_during_a_long_array_operation_is_kept():
    def run(state, a):
        state.stop = False
        return np.sin(np.exp(a[:, None] * a)).sum()

    compiled, state = letrec.jit(run), State()
    compiled(state, np.ones(20))
    with after_a_moment(lambda: setattr(state, "stop", True)):
        compiled(state, np.linspace(0, 1, 20_000))
    assert state.stop
