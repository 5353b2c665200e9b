import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native.support import declare, native, program

from letrec.errors import Position
from letrec.ir.builder import constant, null
from letrec.ir.control import RAISE, UNREACHABLE
from letrec.ir.types import BOOL, FLOAT, INT, NEVER, NONE, STR, Array, Record, Scalar, Tuple, union
from letrec.primitives import heap
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.array import LOAD, ZEROS
from letrec.primitives.derivative import NEW_TAPE, PUSH, TAKE, Channel
from letrec.primitives.failure import CHECK, NEW_EXCEPTION, Failure
from letrec.primitives.scalar import ADD, EQUAL, SUBTRACT

VECTOR = Array(np.float64, 1)


def is_zero(b, n):
    return b.emit(EQUAL, n, constant(0))


def less_one(b, n):
    return b.emit(SUBTRACT, n, constant(1))


def count_down(b, n, carried, step):
    """Applies `step(index, *carried)` for each index from `n` down to one."""
    with b.loop([n, *carried]) as loop:
        index, *values = b.graph.parameters
        b.branch(is_zero(b, index), lambda: b.exit(loop, values))
        b.repeat(loop, [less_one(b, index), *step(index, *values)])
    return list(loop.results)


def depth():
    graph, b, (n,) = declare("depth", [INT], INT)
    b.branch(is_zero(b, n), lambda: b.ret(n))
    below = b.call(graph, less_one(b, n))
    b.emit(CHECK, b.emit(EQUAL, below, less_one(b, n)), attr=Failure(AssertionError, ""))
    b.ret(b.emit(ADD, below, constant(1)))
    return native(graph)


def test_deep_recursion_runs_and_runaway_recursion_raises():
    run = depth()
    with pytest.raises(RecursionError):
        run(-1)
    assert run(10**7) == 10**7


@pytest.mark.parametrize("width", [0, 1, 2, 9])
def test_mutual_tail_calls_take_no_stack(width):
    result = Tuple([INT] * width)
    ping, b, (n, box) = declare("ping", [INT, Record("box", {})], result)
    pong, c, (m, *others, kept) = declare("pong", [*[INT] * 12, box.type], result)
    b.branch(is_zero(b, n), lambda: b.ret(b.emit(MAKE_TUPLE, *[n] * width)))
    b.ret(b.call(pong, less_one(b, n), *(b.emit(ADD, n, constant(i)) for i in range(11)), box))
    c.branch(c.emit(EQUAL, *others[-2:]), lambda: c.ret(c.call(pong, *others, m, kept)))
    c.ret(c.call(ping, m, c.emit(heap.NEW_RECORD, type=box.type)))
    run = program([INT], lambda b, n: b.call(ping, n, b.emit(heap.NEW_RECORD, type=box.type)))
    assert run(7 * 10**7) == (0,) * width


def test_a_long_chain_is_freed_without_recursion():
    link = Record("link")
    link.fields["next"] = maybe = union([link, NONE])

    def build(b, n):
        def step(index, chain):
            return [b.emit(RETAG, b.emit(heap.NEW_RECORD, chain, type=link), type=maybe)]

        (chain,) = count_down(b, n, [b.emit(RETAG, constant(None), type=maybe)], step)
        return b.emit(HAS_TAG, chain, attr=frozenset([link.key]))

    run = program([INT], build)
    assert (run(0), run(3 * 10**6)) == (False, True)


def test_a_tape_gives_back_what_was_pushed_and_frees_the_rest():
    channel = Channel()

    def build(b, pushes, pops):
        tape = b.emit(NEW_TAPE)

        def push(index):
            array = b.emit(ZEROS, constant(1), type=VECTOR)
            b.emit(PUSH, tape, index, array, constant(0.5), null(VECTOR), attr=channel)
            return []

        def pop(index, indices, halves):
            node = b.emit(TAKE, tape, attr=channel)
            number, array, half, _ = map(node.add_result, [INT, VECTOR, FLOAT, VECTOR])
            half = b.emit(ADD, half, b.emit(LOAD, array, constant(0)))
            return [b.emit(ADD, indices, number), b.emit(ADD, halves, half)]

        count_down(b, pushes, [], push)
        return count_down(b, pops, [constant(0), constant(0.0)], pop)

    run = program([INT, INT], build)
    for pushes, pops in [(0, 0), (3, 3), (50_000, 49_000), (60_000, 10), (5, 1)]:
        assert run(pushes, pops) == (pops * (pops + 1) // 2, pops / 2)


def test_a_failure_carries_its_payload_and_position():
    types = [BOOL, INT, FLOAT, STR, Scalar(np.float32)]

    def build(b, *payload):
        b.position = Position("model.py", 12)
        b.emit(CHECK, payload[0], *payload, attr=Failure(IndexError, "{} {} {} {} {!r}"))

    run = program(types, build)
    assert run(True, 0, 0.0, "", np.float32(0)) is None
    with pytest.raises(IndexError) as caught:
        run(False, -3, 0.25, "text", np.float32(2))
    assert str(caught.value) == "False -3 0.25 text np.float32(2.0)"
    assert "model.py:12" in caught.value.__notes__[0]


def test_exceptions_are_values_until_raised():
    throw, c, (flag,) = declare("throw", [BOOL], NEVER)
    c.emit(RAISE, c.emit(NEW_EXCEPTION, flag, attr=Failure(ValueError, "got {}")))

    def build(b, first, raises):
        def arm(cls):
            return lambda: [b.emit(NEW_EXCEPTION, attr=Failure(cls, ""))]

        def never():
            b.emit(RETAG, b.call(throw, first), type=union([INT, VECTOR]))
            b.emit(UNREACHABLE)

        (error,) = b.branch(first, arm(KeyError), arm(TypeError))
        b.branch(raises, never)
        return error

    run = program([BOOL, BOOL], build)
    assert (type(run(True, False)), type(run(False, False))) == (KeyError, TypeError)
    with pytest.raises(ValueError, match="got True"):
        run(True, True)


def test_a_signal_stops_a_loop_and_other_threads_run_meanwhile():
    run = program([INT], lambda b, n: count_down(b, n, [], lambda index: []))

    def stop(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGUSR1, stop)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGUSR1])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            run(-1)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert run(5) == ()


def test_threads_share_a_program():
    sizes = [200_000 + index for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(depth(), sizes)) == sizes
