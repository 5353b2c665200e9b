"""Cloning, inlining and closure conversion, judged by an evaluator with lexical environments."""

import pytest
from hypothesis import given
from toolkit.nested_programs import SEEDED, declare, define, programs, x

from letrec.ir import (
    BLOCK,
    CALL,
    EXIT,
    IF,
    RETURN,
    Builder,
    Constant,
    Graph,
    IRError,
    Manager,
    clone,
    inline,
    show,
    verify,
)
from letrec.ir.traversal import functions as reached
from letrec.transforms.closures import CAPTURED, CLOSURE, ENVIRONMENT, close


def evaluate(function, args, outer, depth):
    """A term that records each primitive that ran, with every function in it called on `depth`."""
    frame = outer | dict(zip(function.parameters, args, strict=True))
    effects = []

    def value(node):
        if not isinstance(node, Constant):
            return frame[node]
        if isinstance(node.value, Graph):
            return lambda args, depth: evaluate(node.value, args, dict(frame), depth)
        return int(node.value)

    def observe(operand):
        return (depth and operand([depth], depth - 1)) if callable(operand) else operand

    node = function.body.first
    while node.op is not RETURN:
        values = [value(arg) for arg in node.args]
        if node.op in (IF, BLOCK):
            frame.update(zip(node.regions[0].parameters, values, strict=False))
            node = node.regions[0].body.first
            continue
        if node.op is EXIT:
            node = node.attr
            frame.update(zip(node.results, values, strict=True))
        elif node.op is CALL:
            frame[node], inner = values[0](values[1:], depth)
            effects += inner
        elif node.op is ENVIRONMENT:
            frame[node] = values
        elif node.op is CAPTURED:
            frame[node] = values[0][node.attr]
        elif node.op is CLOSURE:
            graph, env = node.args[0].value, values[1]
            frame[node] = lambda args, depth, g=graph, e=env: evaluate(g, [e, *args], {}, depth)
        else:
            frame[node] = hash((node.op.name, *map(repr, map(observe, values))))
            effects.append(frame[node])
        node = node.next
    return value(node.args[0]), effects


def meaning(function):
    return evaluate(function, [7], {}, 3)


@SEEDED
@given(programs)
def test_closure_conversion_closes_every_function_and_keeps_the_meaning(functions):
    main = functions[0]
    before, graphs = meaning(main), set(reached(main))
    close(main)
    verify(*graphs)  # as roots, so none may capture
    assert set(reached(main)) == graphs
    assert meaning(main) == before


@SEEDED
@given(programs)
def test_a_clone_copies_the_scope_and_shares_the_rest(functions):
    main = functions[0]
    manager, text = Manager(main), show(main)
    copy = clone(manager, main)
    verify(copy)
    assert show(main) == text
    assert meaning(copy) == meaning(main)
    assert len(set(reached(copy)) - set(manager.graphs)) == len(manager.scope(main))


@SEEDED
@given(programs)
def test_inlining_keeps_the_meaning_of_closures(functions):
    (main,) = declare("main")
    builder = Builder(main)
    first = builder.call(functions[0], x(main))
    second = builder.call(functions[0], first)
    builder.ret(second)
    manager, before = Manager(main), meaning(main)
    inline(manager, first)
    inline(manager, second)
    verify(main)
    assert meaning(main) == before
    assert not any(node.op is CALL for node in main.walk())


def test_only_a_call_of_a_known_function_is_inlined():
    (main,) = declare("main")
    node = define(main)
    with pytest.raises(IRError, match="not a managed call"):
        inline(Manager(main), node)


def environments(function):
    return [node.attr.members for node in function.walk() if node.op is ENVIRONMENT]


def test_mutually_recursive_closures_share_one_environment():
    main, even, odd, local = declare("main even odd local")
    define(main, even)
    define(even, odd, local)
    define(odd, even, x(main))
    define(local, x(even), odd)
    close(main)
    assert environments(main) == [[even, odd]]
    assert environments(even) == [[local]]
    assert environments(odd) == []
    assert environments(local) == [[even, odd]]


def test_closures_that_call_their_definer_are_not_one_group():
    main, early, late = declare("main early late")
    builder = Builder(main)
    made = builder.call(early, x(main))
    builder.ret(builder.call(late, made))
    define(early, x(main), main)
    define(late, made, main)
    close(main)
    verify(main)
    assert environments(main) == [[early], [late]]
