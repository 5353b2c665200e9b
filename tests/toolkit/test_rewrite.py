import pytest

from letrec.ir import INT, IRError, Manager, Module, Rewriter, constant, rule, show
from letrec.primitives.scalar import ADD, NEGATIVE


def negations(count):
    builder = Module().function("f", {"n": INT}, INT)
    (value,) = builder.graph.parameters
    for _ in range(count):
        value = builder.emit(NEGATIVE, value)
    builder.ret(builder.apply(ADD, value, 1))
    return builder.graph


@rule(NEGATIVE)
def cancel(node, rewriter):
    return node.args[0].args[0] if node.args[0].is_call(NEGATIVE) else None


def test_rules_run_until_none_applies_and_leave_a_trace():
    function = negations(7)
    rewriter = Rewriter(Manager(function), [cancel])
    assert list(map(str, rewriter.run())) == ["cancel in f"] * 3
    assert show(function) == show(negations(1))
    assert rewriter.run() == []


def test_a_rule_that_breaks_the_ir_is_named_and_rolled_back():
    @rule(NEGATIVE)
    def wrong_type(node, rewriter):
        return constant(0.5)

    function = negations(1)
    with pytest.raises(IRError, match="one dtype") as caught:
        Rewriter(Manager(function), [wrong_type]).run()
    assert caught.value.__notes__ == ["after wrong_type in f"]
    assert show(function) == show(negations(1))


def test_rules_that_never_settle_are_named():
    @rule(ADD)
    def swap(node, rewriter):
        rewriter.manager.set_operands(node, node.args[::-1])

    with pytest.raises(IRError, match="does not end; the last rules to fire were swap"):
        Rewriter(Manager(negations(1)), [swap]).run()
