"""The public interpreter, on IR written by hand."""

import gc
import weakref

import numpy as np
import pytest

import letrec
from letrec.interpreter import (
    BudgetExceeded,
    Closure,
    RecursiveClosure,
    Reference,
    construct,
    eval_function,
    evaluate,
    reference_type,
)
from letrec.ir import (
    ANY,
    BOOL,
    CALL,
    FLOAT,
    INT,
    Array,
    Builder,
    Constant,
    Graph,
    IRError,
    Module,
    Tuple,
    constant,
    union,
)
from letrec.ir.control import UNREACHABLE
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.array import EXTENT, MATMUL, ZEROS
from letrec.primitives.heap import GET_FIELD, NEW_RECORD, SAME_OBJECT, SET_FIELD
from letrec.primitives.kernel import Fresh, emit_kernel
from letrec.primitives.scalar import ADD, EQUAL, MULTIPLY, SUBTRACT, TANH

MATRIX = Array(float, 2)


def local(name, result=INT):
    """A function of `n` that belongs to no module."""
    graph = Graph(name)
    graph.result_type = result
    return Builder(graph), graph.add_parameter(INT, "n")


def count_down(body, n, at_zero, otherwise):
    test = body.apply(EQUAL, n, 0)
    (result,) = body.branch(
        test, lambda: [at_zero], lambda: [otherwise(body.apply(SUBTRACT, n, 1))]
    )
    body.ret(result)


@pytest.fixture
def module():
    module = Module()
    total = module.function("total", {"n": INT}, INT)
    (n,) = total.graph.parameters
    count_down(total, n, n, lambda rest: total.apply(ADD, n, total.call(module["total"], rest)))

    # Both of a pair call the other, and the last one gives the extent of a captured array.
    pair = module.function("pair", {"rows": MATRIX})
    (even, m), (odd, k) = local("even"), local("odd")
    extent = even.emit(EXTENT, *pair.graph.parameters, attr=0)
    count_down(even, m, extent, lambda rest: even.call(odd.graph, rest))
    count_down(odd, k, constant(-1), lambda rest: odd.call(even.graph, rest))
    pair.ret(pair.apply(MAKE_TUPLE, even.graph, odd.graph))

    # This one gives itself, so a call must find it again without a cycle.
    itself = module.function("itself", {"rows": MATRIX})
    again, _ = local("again", ANY)
    again.emit(EXTENT, *itself.graph.parameters, attr=0)
    again.ret(again.graph.constant())
    itself.ret(itself.call(again.graph, constant(0)))

    adder = module.function("adder", {"step": INT})
    add, x = local("add")
    add.ret(add.apply(ADD, x, *adder.graph.parameters))
    adder.ret(add.graph.constant())

    apply = module.function("apply", {"f": ANY, "n": INT})
    apply.ret(apply.emit(CALL, *apply.graph.parameters))
    return module


def test_closures_keep_their_own_environments(module):
    adder, apply = eval_function(module, "adder"), eval_function(module, "apply")
    one, ten = adder(1), adder(10)
    assert (apply(one, 5), apply(ten, 5)) == (6, 15)
    assert (type(ten), ten.environment, repr(ten)) == (
        Closure,
        {"step": 10},
        "<closure add of (step)>",
    )
    with pytest.raises(ValueError, match="another module"):
        eval_function({}, module["apply"])(one, 5)


def test_each_pass_of_a_loop_makes_its_own_closure():
    body = Builder(Graph("last_two"))
    with body.loop([constant(0), Constant(None, ANY)]) as loop:
        count, earlier = body.graph.parameters
        add, x = local("add")
        add.ret(add.apply(ADD, x, count))
        both = body.apply(MAKE_TUPLE, earlier, add.graph)
        body.branch(body.apply(EQUAL, count, 3), lambda: body.ret(both))
        body.repeat(loop, [body.apply(ADD, count, 1), add.graph.constant()])
    body.emit(UNREACHABLE)
    assert [[*closure.environment.values()] for closure in evaluate(body.graph)] == [[2], [3]]


def test_mutually_recursive_closures_share_a_group(module):
    even, odd = eval_function(module, "pair")(np.zeros((7, 1)))
    assert isinstance(even, RecursiveClosure) and even.group is odd.group
    assert [even.group.functions[f.index].name for f in (even, odd)] == ["even", "odd"]
    apply = eval_function(module, "apply")
    assert [apply(even, 10), apply(even, 11), apply(odd, 11)] == [7, -1, 7]


@pytest.mark.parametrize("name", ["pair", "itself"])
def test_recursive_closures_are_freed_without_the_collector(module, name):
    make, apply = eval_function(module, name), eval_function(module, "apply")
    gc.disable()
    try:
        rows = np.zeros((2, 2))
        made = make(rows)
        closure = made[0] if name == "pair" else made
        apply(closure, 5)
        watched = [weakref.ref(x) for x in (closure, closure.group, rows)]
        del rows, made
        assert all(ref() is not None for ref in watched)
        del closure
        assert all(ref() is None for ref in watched)
    finally:
        gc.enable()


def test_tail_calls_take_no_space_and_the_hook_sees_every_step(module):
    even, _ = eval_function(module, "pair")(np.zeros((7, 1)))
    steps = []
    eval_function(module, "apply", hook=steps.append)(even, 1000)
    assert {step.depth for step in steps} == {0}
    steps.clear()
    eval_function(module, "total", hook=steps.append)(1)
    assert [(step.node.op.name, step.depth) for step in steps] == [
        *((name, 0) for name in ("equal", "if", "subtract", "call")),
        *((name, 1) for name in ("equal", "if", "exit", "return")),
        *((name, 0) for name in ("add", "exit", "return")),
    ]
    assert repr(steps[2]) == "subtract(1, 1)"


@pytest.mark.slow
def test_a_million_calls_deep(module):
    assert eval_function(module, "total")(1_000_000) == 500_000_500_000


def test_closed_expressions(module):
    body = module.function("scratch", {"x": INT})
    closed = body.apply(MULTIPLY, body.call(module["total"], constant(4)), 3)
    assert evaluate(closed, module) == 30
    with pytest.raises(IRError, match="not closed"):
        evaluate(body.apply(ADD, closed, *body.graph.parameters), module)
    cell = body.emit(NEW_RECORD, constant(1), type=reference_type(INT))
    body.emit(SET_FIELD, cell, constant(2), attr="value")
    with pytest.raises(IRError, match="shares"):
        evaluate(body.emit(GET_FIELD, cell, attr="value"), module)


def test_budgets(module):
    body = Builder(Graph())
    forever = body.call(module["total"], constant(-1))
    with pytest.raises(BudgetExceeded, match="steps"):
        evaluate(forever, steps=1000)
    small, huge = (body.emit(ZEROS, constant(n), constant(n), type=MATRIX) for n in (4, 10**8))
    assert evaluate(small, memory=128).shape == (4, 4)
    with pytest.raises(BudgetExceeded, match="memory"):
        evaluate(huge, memory=128)


def test_constructor_values_and_references():
    module = Module()
    nil, cons, cell = module.record("Nil"), module.record("Cons"), reference_type(FLOAT)
    chain = union([nil, cons])
    cons.fields.update(head=FLOAT, tail=chain)
    pop = module.function("pop", {"items": chain, "into": cell}, chain)
    items, into = pop.graph.parameters

    def take():
        link = pop.emit(RETAG, items, type=cons)
        pop.emit(SET_FIELD, into, pop.emit(GET_FIELD, link, attr="head"), attr="value")
        return [pop.emit(GET_FIELD, link, attr="tail")]

    pop.ret(*pop.branch(pop.emit(HAS_TAG, items, attr=(cons.key,)), take, lambda: [items]))
    fresh = module.function("fresh", {"a": cell, "b": cell}, Tuple([cell, BOOL]))
    made = fresh.emit(NEW_RECORD, constant(0.5), type=cell)
    fresh.ret(fresh.emit(MAKE_TUPLE, made, fresh.emit(SAME_OBJECT, *fresh.graph.parameters)))

    value, mine = construct(cons, 1.0, construct(cons, 2.0, construct(nil))), Reference(0.0)
    rest = eval_function(module, "pop")(value, mine)
    assert (rest.tag, rest.constructor, rest.fields[0], mine.value) == ("Cons", cons, 2.0, 1.0)
    theirs, same = eval_function(module, "fresh")(mine, mine)
    assert same and repr((value, theirs)) == "(Cons(1.0, Cons(2.0, Nil)), ref(0.5))"
    eval_function(module, "pop")(rest, theirs)
    assert theirs.value == 2.0
    with pytest.raises(TypeError, match=r"Cons \| Nil is needed, not float"):
        eval_function(module, "pop")(1.0, mine)


def test_a_cycle_prints():
    cell = Reference(None)
    cell.value = (cell,)
    assert repr(cell).startswith("ref((ref((") and repr(cell).endswith("...")


def test_kernels_are_compiled_once_for_a_target():
    module = Module()
    body = module.function("layer", {"x": MATRIX, "gain": FLOAT}, MATRIX)
    x, gain = body.graph.parameters
    extents = [body.emit(EXTENT, x, attr=axis) for axis in (0, 1)]
    inputs = [body.emit(MATMUL, x, x), gain]

    def formula(a, b):
        return [body.emit(TANH, body.emit(MULTIPLY, a, b))]

    body.ret(*emit_kernel(body, extents, inputs, [Fresh()], formula))
    compiled = []

    class Counting(letrec.Target):
        def _compile(self, entry):
            compiled.append(entry.function.name)
            return letrec.Target()._compile(entry)

    layer = eval_function(module, "layer", Counting())
    for size in (3, 5):
        values = np.random.default_rng(size).normal(size=(size, size))
        np.testing.assert_allclose(layer(values, 0.5), np.tanh(values @ values * 0.5), rtol=1e-12)
    assert compiled == ["matmul", "kernel"]
