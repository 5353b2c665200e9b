"""Calls in several threads act as some order of thread switches in CPython would."""

import gc
import math
import random
import sys
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pytest

import letrec

THREADS = 4
TICKS = 0
STOP = False


@dataclass
class Board:
    slots: list = field(default_factory=lambda: [0] * THREADS)
    log: list = field(default_factory=lambda: [(0, 0)])
    keys: dict = field(default_factory=lambda: {-1: 0})
    tally: Counter = field(default_factory=Counter)
    seen: set = field(default_factory=lambda: {-1})
    queue: deque = field(default_factory=lambda: deque([-1]))
    count: int = 0
    stop: bool = False
    answer: float = 0.0


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result(60) for future in [pool.submit(job) for job in jobs]]


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(before)


def busy(trips):
    return sum(math.sin(index) for index in range(trips))


@pytest.mark.slow
def test_threads_lose_no_write(target):
    calls, draws = 0, []

    def work(board, own, rounds, trips):
        global TICKS
        nonlocal calls
        for step in range(rounds):
            board.answer = busy(trips)
            board.slots[own] += 1
            board.log.append((own, step))
            board.keys[own] = step + 1
            board.tally[step % 2] += 1
            board.seen.add(own * rounds + step)
            board.queue.append(own)
            board.count += 1
            TICKS += 1
            calls += 1
            draws.append(random.random())

    compiled, board = letrec.jit(work, target=target), Board()
    rounds, trips = (20, 100_000) if target == "native" else (10, 5)
    compiled(Board(), 0, 1, 1)
    calls, before = 0, TICKS
    draws.clear()
    random.seed(5)

    def long_then_short(own):
        compiled(board, own, rounds, trips)
        for _ in range(5):
            compiled(board, own, 0, 0)

    together(*(lambda own=own: long_then_short(own) for own in range(THREADS)))
    total = THREADS * rounds
    assert (board.count, TICKS - before, calls) == (total,) * 3
    assert board.slots == [rounds] * THREADS
    assert sorted(board.log[1:]) == [(own, s) for own in range(THREADS) for s in range(rounds)]
    assert board.keys == {-1: 0} | dict.fromkeys(range(THREADS), rounds)
    assert board.tally == {0: total // 2, 1: total // 2}
    assert board.seen == set(range(-1, total))
    assert Counter(board.queue) == {-1: 1} | dict.fromkeys(range(THREADS), rounds)
    stream = random.Random(5)
    assert sorted(draws) == sorted(stream.random() for _ in range(total))


@pytest.mark.slow
def test_a_call_and_a_plain_thread_count_and_draw_together():
    def work(board, source, out, trips):
        for _ in range(trips):
            board.count += 1
            board.slots[0] += 1
            board.keys[-1] += 1
            out.append(source.getrandbits(32))

    compiled, board, source, out = letrec.jit(work), Board(), random.Random(2), [0]
    compiled(Board(), random.Random(0), [0], 1)
    done, plain = threading.Event(), []

    def in_python():
        while not done.is_set():
            work(board, source, out, 1)
            plain.append(None)

    together(lambda: (compiled(board, source, out, 400_000), done.set()), in_python)
    total, stream = 400_000 + len(plain), random.Random(2)
    assert (board.count, board.slots[0], board.keys[-1]) == (total,) * 3
    assert sorted(out[1:]) == sorted(stream.getrandbits(32) for _ in range(total))


class Cached:
    shared = 0

    def __init__(self):
        self.count = 0

    @cached_property
    def weight(self):
        return 1


def with_a_generator(board, rng, cached):
    rng.random(20_000)


def with_a_cached_property(board, rng, cached):
    cached.count += cached.weight


def with_a_class_attribute(board, rng, cached):
    Cached.shared += 1


def with_garbage(board, rng, cached):
    board.keys[-1] += 1
    board.log.append((board.count, 0))


@pytest.mark.parametrize(
    "step", [with_a_generator, with_a_cached_property, with_a_class_attribute, with_garbage]
)
def test_no_python_code_lets_a_thread_in_between_a_read_and_its_write(step):
    def work(board, rng, cached, trips):
        for _ in range(trips):
            board.count += 1
            # Meanwhile the other thread asks for the GIL.
            board.answer = float(np.sin(np.arange(1e6) + board.count).sum())
            step(board, rng, cached)

    compiled, args = letrec.jit(work), (Board(), np.random.default_rng(0), Cached())
    assert args[2].weight == 1
    compiled(*args, 0)
    done, plain = threading.Event(), []

    def in_python():
        while not done.is_set():
            args[0].count += 1
            step(*args)
            plain.append(None)

    def calls():
        for trips in [1] * 10 + [60]:
            compiled(*args, trips)
        done.set()

    threshold = gc.get_threshold()
    gc.callbacks.append(lambda phase, info: None)
    gc.set_threshold(1)
    try:
        together(calls, in_python)
    finally:
        gc.set_threshold(*threshold)
        gc.callbacks.pop()
    assert args[0].count == 70 + len(plain)
    assert gc.isenabled()


def test_reading_again_and_writing_back_run_no_python_code():
    def work(board, queue, cached):
        board.count += 1
        letrec.callback(meddle)
        board.keys[-1] += queue.pop().weight
        board.tally, board.seen = Counter({1: cached.weight}), {Cached.shared}
        Cached.shared += 1

    def meddle():
        board.keys[5] = 1
        queue.append(Cached())
        assert queue[-1].weight == 1
        sys.setprofile(note)

    def note(frame, event, arg):
        if event == "call" and not gc.isenabled():
            called.append(frame.f_code.co_name)

    board, queue, called = Board(), [Cached()], []
    assert queue[0].weight == 1
    try:
        letrec.jit(work)(board, queue, queue[0])
    finally:
        sys.setprofile(None)
    assert (board.keys, board.tally, called) == ({-1: 1, 5: 1}, {1: 1}, [])


@pytest.mark.slow
def test_a_gradient_in_segments_takes_turns_and_loses_no_count():
    def loss(u, board, trips):
        for _ in range(trips):
            u = np.sin(u)
            board.count += 1
        return u.sum()

    def in_python():
        while not done.is_set():
            board.count += 1
            seen.append(board.count)

    board, done, seen, trips = Board(), threading.Event(), [], 60_000
    previous = letrec.tape_limit(16 << 20)
    try:
        slope = letrec.grad(loss)
        slope(np.ones(1000), Board(), 1)
        together(lambda: (slope(np.ones(1000), board, trips), done.set()), in_python)
    finally:
        letrec.tape_limit(previous)
    assert board.count == trips + len(seen)
    steps = np.diff(seen)
    assert steps.min() == 1 and np.count_nonzero(steps > 1) > 1


def test_a_gradient_sees_a_flag():
    def loss(x, board):
        total = 0.0
        while not board.stop:
            total += x
            board.count += 1
        return total

    slope, board = letrec.grad(loss), Board()
    slope(1.0, Board(stop=True))
    found, _ = together(
        lambda: slope(1.0, board), lambda: (time.sleep(0.02), setattr(board, "stop", True))
    )
    assert found == board.count


def test_a_long_array_operation_lets_no_thread_in_before_a_write_is_back():
    def take(work, started, a):
        job = work.pop()
        started[0] = 1
        return job, np.sin(np.exp(a[:, None] * a)).sum()

    def in_python():
        while not started[0]:
            time.sleep(0.001)
        return work.pop()

    compiled, work, started = letrec.jit(take), list(range(5)), np.zeros(1)
    compiled([1, 2], np.zeros(1), np.ones(20))
    (job, _), other = together(lambda: compiled(work, started, np.linspace(0, 1, 9000)), in_python)
    assert (job, other, work) == (4, 3, [0, 1, 2])


def by_attribute(board):
    while not board.stop:
        pass
    return board.answer


def by_global(board):
    for _ in range(10**15):
        if STOP:
            break
    return board.answer


def by_item(board):
    while board.slots[0] == 0:
        pass
    return board.answer


def by_entry(board):
    while not board.keys.get(7, 0):
        pass
    return board.answer


def is_told(board):
    return board.stop


def by_search(board, depth=200):
    if board.stop:
        return board.answer
    return max(by_search(board, depth - 1), by_search(board, depth - 1)) if depth else 0.0


def by_function(board):
    while True:
        if is_told(board):
            return board.answer


def by_either(board):
    for step in range(10**15):
        if board.stop or math.sin(step) > 2:
            break
    return board.answer


def by_value(board):
    for step in range(10**15):
        is_over = board.stop or math.sin(step) > 2
        if is_over:
            break
    return board.answer


def check(board):
    if board.stop:
        raise InterruptedError


def by_exception(board):
    try:
        for _ in range(10**15):
            check(board)
    except InterruptedError:
        return board.answer
    return 0.0


WAITS = [by_attribute, by_global, by_item, by_entry, by_function, by_search]
WAITS += [by_either, by_value, by_exception]


@pytest.mark.parametrize(
    ("wait", "target"),
    [*((wait, "native") for wait in WAITS), (by_attribute, "interpret"), (by_entry, "interpret")],
)
def test_a_loop_sees_a_flag_and_what_was_written_before_it(wait, target, monkeypatch):
    compiled, board = letrec.jit(wait, target=target), Board()
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "STOP", True)
        compiled(told := Board(slots=[1], keys={7: 1}, stop=True))
        assert "[turn]" in compiled.ir(told), "it would wait for ever"

    def tell():
        time.sleep(0.02)
        board.answer = 42.0
        board.stop, board.slots[0], board.keys[7] = True, 1, 1
        monkeypatch.setitem(globals(), "STOP", True)

    assert together(lambda: compiled(board), tell)[0] == 42.0


def test_a_loop_sees_an_event_and_a_captured_variable(target):
    event, is_over, started = threading.Event(), False, threading.Event()

    def by_event():
        started.set()
        while not event.is_set():
            pass

    def by_cell():
        while not is_over:
            pass

    together(letrec.jit(by_event, target=target), lambda: (started.wait(20), event.set()))
    is_over = True
    compiled = letrec.jit(by_cell, target=target)
    compiled()
    is_over = False

    def end():
        nonlocal is_over
        time.sleep(0.02)
        is_over = True

    assert together(compiled, end) == [None, None]


def test_progress_is_seen_and_other_writers_get_their_turn(target):
    def count(board):
        while not board.stop:
            board.count += 1

    def halt(board):
        board.stop = True

    board, compiled, stop = Board(), *(letrec.jit(f, target=target) for f in (count, halt))

    def watch():
        seen = set()
        while len(seen) < 4:
            seen.add(board.count)
            time.sleep(0.001)
        stop(board)

    together(lambda: compiled(board), watch)
    assert board.count >= 3


def test_a_program_that_only_reads_takes_no_turns():
    def loss(board, scale):
        total, step = 0.0, 0
        while step < board.count and not total > board.answer:
            total, step = total + scale * board.keys[step] * (step in board.seen), step + 1
        return total

    assert "[turn]" not in letrec.grad(loss, 1).ir(Board(), 1.0)
    assert "[turn]" in letrec.jit(by_entry).ir(Board())


@pytest.mark.slow
def test_gradients_in_threads_keep_counts_and_slopes(target):
    def loss(x, board, trips):
        total = 0.0
        for _ in range(trips):
            board.count += 1
            total += board.answer * x * x
        return total

    slope, board = letrec.jit(letrec.grad(loss), target=target), Board(answer=0.5)
    trips = 3_000_000 if target == "native" else 50
    assert together(*[lambda: slope(2.0, board, trips)] * 3) == [2.0 * trips] * 3
    assert board.count == 3 * trips
