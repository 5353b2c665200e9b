"""The simplifier, against the interpreter on the unsimplified program."""

import itertools
from collections import Counter
from functools import partial

import numpy as np
import pytest
from toolkit.typed_programs import CELL, VECTOR, outcome, program

from letrec.interpreter.machine import run
from letrec.ir import (
    ANY,
    BOOL,
    CALL,
    FLOAT,
    INT,
    NONE,
    RETURN,
    Array,
    Effect,
    Module,
    Primitive,
    Scalar,
    Tuple,
    constant,
    show,
    union,
    verify,
)
from letrec.ir.traversal import functions
from letrec.primitives import array, heap, scalar
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.derivative import GRADIENT, NEW_TAPE, PUSH, TAKE, Channel
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.kernel import Fresh, Into, Reduce, emit_kernel
from letrec.primitives.values import Tagged
from letrec.transforms.simplify import simplify

MATRIX = Array(np.float64, 2)


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_random_programs_keep_their_results_effects_and_errors(first):
    for seed in range(first, first + 100):
        main = program(seed)
        expected = [outcome(main, inputs) for inputs in range(4)]
        simplify(main, validate=seed % 2 == 0)
        verify(main)
        assert [outcome(main, inputs) for inputs in range(4)] == expected, seed


def test_the_result_is_the_same_from_run_to_run():
    for seed in range(30):
        first, second = program(seed), program(seed)
        simplify(first)
        simplify(second)
        assert show(first) == show(second)


def declare(result, name="main", **parameters):
    builder = Module().function(name, parameters, result)
    return builder, builder.graph, *builder.graph.parameters


def simplified(main, *cases):
    """Simplifies, compares on each tuple of arguments, and counts the primitives that are left."""

    def results():
        return [repr(run(main, [np.array(a)[()] for a in args])) for args in cases]

    expected = results()
    simplify(main, validate=True)
    verify(main)
    assert results() == expected
    return Counter(node.op.name for function in functions(main) for node in function.walk())


SAMPLES = {
    BOOL: [False, True],
    INT: [0, 1, -1, 2, -(2**63), 2**63 - 1],
    FLOAT: [0.0, -0.0, 1.0, -1.0, np.inf, np.nan],
}
BINARY = [op for op in scalar.ELEMENTWISE.values() if op.arity == 2]


@pytest.mark.parametrize("type_", SAMPLES, ids=repr)
def test_every_binary_operation_with_a_constant_or_repeated_operand(type_):
    b, main, x = declare(ANY, x=type_)
    values = []
    for op in BINARY:
        if type_.dtype.kind in op.kinds and not (op is scalar.POWER and type_ is INT):
            for other in (x, *map(constant, SAMPLES[type_])):
                values += [b.emit(op, x, other), b.emit(op, other, x)]
    values += [b.emit(scalar.INVERT, value) for value in values if value.type is BOOL]
    b.ret(b.emit(MAKE_TUPLE, *values))
    left = simplified(main, *zip(SAMPLES[type_]))
    assert left.total() < len(values)


def test_every_comparison_of_a_size_with_a_constant():
    b, main, v = declare(ANY, v=VECTOR)
    size = b.emit(array.EXTENT, v, attr=0)
    pairs = [pair for n in (-1, 0, 1) for pair in itertools.permutations((size, constant(n)))]
    ops = [op for op in BINARY if "i" in op.kinds and op is not scalar.POWER]
    b.ret(b.emit(MAKE_TUPLE, *(b.emit(op, *pair) for op in ops for pair in pairs)))
    assert simplified(main, [[]], [[1.0]], [[1.0, 2.0]])["less"] == 3


def test_an_error_is_not_folded_away():
    b, main = declare(INT)
    b.ret(b.apply(scalar.POWER, 2, -1))
    simplify(main)
    with pytest.raises(ValueError, match="negative integer powers"):
        run(main, [])


def test_a_tag_does_not_change_with_a_cast_or_an_identity():
    either = union([INT, Scalar(np.int64)])
    b, main, n = declare(either, n=INT)
    cast = b.emit(scalar.CAST, n, type=Scalar(np.int64))
    b.ret(b.emit(RETAG, b.apply(scalar.ADD, cast, 0), type=either))
    assert "add" not in simplified(main, [3])


def test_retagging_is_seen_through():
    narrow, wide = union([INT, NONE]), union([INT, FLOAT, NONE])
    b, main, value = declare(ANY, value=narrow)
    widened = b.emit(RETAG, value, type=wide)
    tests = [b.emit(HAS_TAG, widened, attr=(type_.key,)) for type_ in wide.members]
    b.ret(b.emit(MAKE_TUPLE, b.emit(RETAG, widened, type=narrow), *tests))
    left = simplified(main, [Tagged(INT.key, 1)], [Tagged(NONE.key, None)])
    assert left == {"has_tag": 2, "tuple": 1, "return": 1}


def test_extents_of_views_and_products_are_those_of_their_operands():
    b, main, m = declare(ANY, m=MATRIX)
    turned = b.emit(array.TRANSPOSE, m, attr=(1, 0))
    expanded = b.emit(array.EXPAND, m, attr=1)
    rows, columns = (b.emit(array.EXTENT, m, attr=axis) for axis in (0, 1))
    (sums,) = emit_kernel(b, [rows, columns], [m], [Reduce(scalar.ADD, (0,))], lambda e: [e])
    made = [
        *(turned, expanded, sums, b.emit(array.MATMUL, turned, m)),
        *(b.emit(array.INDEX, expanded, constant(0), attr=axis) for axis in range(3)),
        b.emit(array.TRANSPOSE, b.emit(array.TRANSPOSE, expanded, attr=(2, 0, 1)), attr=(0, 2, 1)),
        b.emit(array.SLICE, m, *map(constant, (1, 2, 1)), attr=1),
        b.emit(array.RESHAPE, m, columns, rows),
    ]
    extents = [b.emit(array.EXTENT, a, attr=axis) for a in made for axis in range(a.type.rank)]
    b.ret(b.emit(MAKE_TUPLE, *extents))
    assert simplified(main, [np.ones((3, 5))]) == {"array.extent": 2, "tuple": 1, "return": 1}


def test_views_that_undo_each_other_go():
    b, main, m = declare(MATRIX, m=MATRIX)
    view = b.emit(array.INDEX, b.emit(array.EXPAND, m, attr=1), constant(0), attr=1)
    for _ in range(2):
        view = b.emit(array.TRANSPOSE, view, attr=(1, 0))
    count = b.emit(array.EXTENT, view, attr=0)
    b.ret(b.emit(array.SLICE, view, constant(0), count, constant(1), attr=0))
    assert simplified(main, [np.arange(6.0).reshape(2, 3)]) == {"return": 1}


def test_a_tail_call_through_an_inlined_helper_is_followed_by_return():
    b, main, n = declare(INT, n=INT)
    h, helper, m = declare(INT, "helper", m=INT)
    h.branch(h.apply(scalar.LESS, m, 1), lambda: h.ret(m))
    h.ret(h.call(main, h.apply(scalar.SUBTRACT, m, 1)))
    b.ret(*b.branch(b.apply(scalar.EQUAL, n, 9), lambda: [n], lambda: [b.call(helper, n)]))
    simplified(main, [5], [9])
    (call,) = [node for node in main.walk() if node.op is CALL]
    assert call.next.op is RETURN and call.next.args == [call]


def test_a_parameter_that_only_goes_down_a_recursion_is_dropped():
    r, down, unused, n = declare(INT, "down", unused=VECTOR, n=INT)
    r.branch(r.apply(scalar.LESS, n, 1), lambda: r.ret(n))
    r.ret(r.call(down, unused, r.apply(scalar.SUBTRACT, n, 1)))
    b, main, v, count = declare(INT, v=VECTOR, count=INT)
    b.ret(b.call(down, v, count))
    simplified(main, [[1.0], 3])
    assert (down.parameters, main.parameters) == ([n], [v, count])


def test_a_differentiated_function_keeps_its_parameters():
    f, function, x, unused = declare(Tuple([FLOAT, NONE]), "f", x=FLOAT, unused=INT)
    f.ret(f.emit(MAKE_TUPLE, x, constant(None)))
    b, main, y = declare(ANY, y=FLOAT)
    b.ret(b.emit(GRADIENT, function.constant(), y, constant(1), attr=(0,)))
    assert simplified(main)["gradient"] == 1
    assert function.parameters == [x, unused]


def test_a_loop_that_may_not_finish_stays_but_its_idle_variables_go():
    b, main, n = declare(NONE, n=INT)
    with b.loop([n, constant(0), constant(2)]) as loop:
        left, counter, step = b.graph.parameters
        b.branch(b.apply(scalar.EQUAL, left, 0), lambda: b.exit(loop))
        b.repeat(loop, [b.emit(scalar.SUBTRACT, left, step), b.apply(scalar.ADD, counter, 1), step])
    b.ret(constant(None))
    assert "add" not in simplified(main, [4])
    assert loop.regions[0].parameters == [left]


def test_reads_and_checks_are_reused_unless_a_callee_may_write():
    w, bump, cell, times = declare(NONE, "bump", cell=CELL, times=INT)
    w.branch(w.apply(scalar.LESS, times, 1), lambda: w.ret(constant(None)))
    w.emit(heap.SET_FIELD, cell, times, attr="count")
    w.ret(w.call(bump, cell, w.apply(scalar.SUBTRACT, times, 1)))
    b, main, own, n = declare(ANY, own=CELL, n=INT)
    reads = []
    for _ in range(2):
        b.emit(CHECK, b.apply(scalar.LESS, n, 5), attr=Failure(IndexError, "too large"))
        reads += [b.emit(heap.GET_FIELD, own, attr=field) for field in ("fixed", "count")]
        b.call(bump, own, n)
    b.ret(b.emit(MAKE_TUPLE, *reads))
    left = simplified(main)
    assert (left["record.get"], left["check"]) == (3, 1)


def test_a_residual_that_is_never_used_is_not_saved():
    b, main, x = declare(FLOAT, x=FLOAT)
    tape, channels = b.emit(NEW_TAPE), (Channel(), Channel())
    for _ in range(2):  # a single push would be forwarded to its pop
        b.emit(PUSH, tape, b.emit(scalar.EXP, x), b.emit(scalar.SIN, x), attr=channels[0])
    b.emit(PUSH, tape, b.emit(scalar.COS, x), attr=channels[1])
    check = partial(b.emit, CHECK, attr=Failure(ValueError, "in between"))
    b.branch(b.apply(scalar.LESS, x, 1.0), lambda: check(b.apply(scalar.LESS, 0.0, x)) and ())
    b.emit(TAKE, tape, attr=channels[1]).add_result(FLOAT)
    takes = [b.emit(TAKE, tape, attr=channels[0]) for _ in range(2)]
    b.ret(b.emit(scalar.ADD, *([take.add_result(FLOAT) for _ in range(2)][1] for take in takes)))
    left = simplified(main, [0.5])
    assert [left[name] for name in ("sin", "cos", "exp", "tape.push")] == [1, 0, 0, 2]


def test_what_is_popped_as_soon_as_pushed_needs_no_tape():
    b, main, x = declare(FLOAT, x=FLOAT)
    tape, channel = b.emit(NEW_TAPE), Channel()
    b.emit(PUSH, tape, x, attr=channel)
    b.emit(CHECK, b.apply(scalar.LESS, x, 9.0), attr=Failure(ValueError, "in between"))
    b.ret(b.emit(TAKE, tape, attr=channel).add_result(FLOAT))
    assert simplified(main, [0.5]) == {"less": 1, "check": 1, "return": 1}


def test_an_unknown_writer_may_change_whatever_it_is_given():
    def overwrite(node, pair):
        pair[0][0] = 7.0

    opaque = Primitive("overwrite", lambda node: NONE, overwrite, Effect.WRITE)
    b, main, v = declare(ANY, v=VECTOR)
    before = b.apply(array.LOAD, v, 0)
    b.emit(opaque, b.emit(MAKE_TUPLE, v))
    b.ret(b.emit(MAKE_TUPLE, before, b.apply(array.LOAD, v, 0)))
    assert simplified(main, [[1.0]])["array.load"] == 2


def elementwise(b, op, *inputs, sink=None):
    """What the library writes for a ufunc on vectors: broadcast, check, then one kernel."""
    first, *others = [b.emit(array.EXTENT, v, attr=0) for v in inputs if v.type is VECTOR]
    for other in others:
        single = b.apply(scalar.EQUAL, first, 1)
        either = b.emit(scalar.OR, single, b.apply(scalar.EQUAL, other, 1))
        fits = b.emit(scalar.OR, b.emit(scalar.EQUAL, first, other), either)
        b.emit(CHECK, fits, attr=Failure(ValueError, "shapes differ"))
        first = b.emit(scalar.SELECT, single, other, first)
    body = (lambda *e: [b.emit(op, *e)]) if op else (lambda e: [e])
    return emit_kernel(b, [first], inputs, [sink or Fresh()], body)[0]


def test_a_gate_is_one_kernel_and_keeps_its_check():
    b, main, x, u = declare(VECTOR, x=VECTOR, u=VECTOR)
    one = constant(1.0)
    decay = elementwise(b, scalar.EXP, elementwise(b, scalar.NEGATIVE, x))
    gate = elementwise(b, scalar.DIVIDE, one, elementwise(b, scalar.ADD, one, decay))
    b.ret(elementwise(b, scalar.MULTIPLY, gate, elementwise(b, scalar.TANH, u)))
    left = simplified(main, [[1.0, 2.0], [3.0, 4.0]], [[1.0], [3.0, 4.0]], [[1.0], []])
    assert left["kernel"] == 1
    assert set(main.terminator.args[0].source.args[1:]) == {x, u}
    with pytest.raises(ValueError, match="shapes differ"):
        run(main, [np.ones(2), np.ones(3)])


@pytest.mark.parametrize(("op", "kernels"), [(scalar.ADD, 1), (scalar.MAXIMUM, 2)])
def test_a_sum_takes_in_its_operand_and_a_maximum_does_not(op, kernels):
    b, main, x = declare(FLOAT, x=VECTOR)
    shared = elementwise(b, scalar.EXP, x)
    both = [elementwise(b, f, shared) for f in (scalar.SIN, scalar.COS)]
    b.ret(elementwise(b, None, elementwise(b, scalar.ADD, *both), sink=Reduce(op)))
    left = simplified(main, [[1.0, 2.0]])
    assert (left["kernel"], left["exp"]) == (kernels, 1)


def test_a_kernel_does_not_move_past_a_write():
    b, main, x = declare(VECTOR, x=VECTOR)
    before = elementwise(b, scalar.NEGATIVE, x)
    b.emit(array.STORE, x, constant(0), constant(9.0))
    b.ret(elementwise(b, scalar.ADD, before, x))
    assert simplified(main, [[1.0, 2.0]])["kernel"] == 2


@pytest.mark.parametrize(("is_newer", "loops"), [(True, 1), (False, 3)])
def test_a_kernel_is_stored_directly_only_into_an_array_that_it_cannot_read(is_newer, loops):
    b, main, x = declare(VECTOR, x=VECTOR)
    value, extent = elementwise(b, scalar.NEGATIVE, x), b.emit(array.EXTENT, x, attr=0)
    target = b.emit(array.ZEROS, extent, type=VECTOR) if is_newer else x
    for source in (constant(9.0), value):
        emit_kernel(b, [extent], [source], [Into()], lambda e: [e], [target])
    b.ret(target)
    assert simplified(main, [[1.0, 2.0]])["produce"] == loops


def test_an_unused_sink_goes():
    b, main, x = declare(VECTOR, x=VECTOR)
    sinks, extent = [Reduce(scalar.ADD), Fresh()], b.emit(array.EXTENT, x, attr=0)
    b.ret(emit_kernel(b, [extent], [x], sinks, lambda e: [b.emit(scalar.EXP, e), e])[1])
    assert "exp" not in simplified(main, [[1.0, 2.0]])


def test_a_read_in_a_loop_sees_the_write_of_the_iteration_before():
    b, main, v, n = declare(FLOAT, v=VECTOR, n=INT)
    first = b.apply(array.LOAD, v, 0)
    with b.loop([n]) as loop:
        (left,) = b.graph.parameters
        current = b.apply(array.LOAD, v, 0)
        b.branch(b.apply(scalar.LESS, left, 1), lambda: b.exit(loop, [current]))
        b.apply(array.STORE, v, 0, b.emit(scalar.ADD, current, first))
        b.repeat(loop, [b.apply(scalar.SUBTRACT, left, 1)])
    b.ret(*loop.results)
    assert simplified(main, [[1.0], 3])["array.load"] == 2


def test_a_new_array_is_apart_from_older_ones_but_not_from_later_ones():
    b, main, old, test = declare(ANY, old=VECTOR, test=BOOL)
    new = b.emit(array.ZEROS, constant(2), type=VECTOR)
    (either,) = b.branch(test, lambda: [new], lambda: [old])
    pairs = itertools.permutations((old, new, either), 2)
    b.ret(b.emit(MAKE_TUPLE, *(b.emit(array.OVERLAPS, *pair) for pair in pairs)))
    assert simplified(main, [[1.0], True], [[1.0], False])["array.overlaps"] == 4
