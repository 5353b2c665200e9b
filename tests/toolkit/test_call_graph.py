import pytest
from hypothesis import given
from hypothesis import strategies as st
from toolkit.nested_programs import SEEDED, used_total, x

from letrec.analysis import CallGraph
from letrec.ir import ANY, IRError, Module, constant, verify
from letrec.primitives.derivative import GRADIENT


def module_of(calls):
    module = Module()
    builders = {name: module.function(name, {"x": ANY}) for name in calls}
    for name, builder in builders.items():
        value = x(builder.graph)
        for callee in calls[name]:
            value = builder.call(module[callee], value)
        builder.ret(value)
    return module


def names(functions):
    return [function.name for function in functions]


@pytest.mark.slow
@SEEDED
@given(st.fixed_dictionaries(dict.fromkeys("abcdef", st.text("abcdef", max_size=2))))
def test_answers_match_their_definitions(calls):
    module = module_of(calls)
    graph = CallGraph(module)
    reach = {name: {name, *names(used_total(module[name]))} for name in calls}
    order = names(graph.topological_order())
    assert sorted(order) == sorted(calls)
    for name, function in module.items():
        group = {other for other in reach[name] if name in reach[other]}
        callers = {
            module[other]: calls[other].count(name) for other in calls if name in calls[other]
        }
        assert graph.callers(function) == callers
        assert graph.callees(function) == {module[c]: calls[name].count(c) for c in calls[name]}
        assert graph.reference_count(function) == sum(callers.values())
        assert graph.is_self_recursive(function) == (name in calls[name])
        assert graph.is_mutually_recursive(function) == (len(group) > 1)
        reaching = {other for other in calls if name in reach[other]}
        assert (function in graph.entries()) == (reaching == group)
        assert all(order.index(name) < order.index(other) for other in reach[name] - group)
    graph.remove_unreachable([module["a"]])
    assert set(module) == set(names(graph.functions)) == reach["a"]


def test_a_cycle_that_no_entry_reaches_is_ordered_and_can_be_removed():
    module = module_of({"main": [], "even": ["odd"], "odd": ["even"]})
    graph = CallGraph(module)
    assert graph.is_recursive(module["even"])
    assert sorted(names(graph.topological_order())) == ["even", "main", "odd"]
    with pytest.raises(IRError, match="cannot remove even: it is used by odd"):
        graph.remove_function(module["even"])
    graph.remove_function(module["even"], module["odd"])
    assert list(module) == ["main"]


def test_the_order_is_topological_where_breadth_first_is_not():
    graph = CallGraph(module_of({"main": "ab", "a": "", "b": "a"}))
    assert names(graph.topological_order()) == ["main", "b", "a"]


def test_calls_are_added_and_removed():
    module = module_of({"a": "b", "b": ""})
    graph, a, b = CallGraph(module), module["a"], module["b"]
    call = graph.add_call(b.terminator, a, x(b))
    assert graph.is_mutually_recursive(a)
    graph.remove_call(call)
    assert not graph.is_recursive(a)
    with pytest.raises(IRError, match="not defined"):
        graph.remove_call(*graph.calls(b))
    graph.remove_call(*graph.calls(b), constant(0))
    assert graph.entries() == [a, b]
    verify(a, b)


def test_reaching_a_derivative_follows_edits_and_cycles():
    module = module_of({"a": "b", "b": "ac", "c": "", "d": ""})
    graph, c = CallGraph(module), module["c"]
    assert not graph.reaches_derivative(module["a"])
    with graph.manager.building(c.terminator) as builder:
        node = builder.emit(GRADIENT, x(c), attr=(0,), type=ANY)  # of no constant function
    assert [graph.reaches_derivative(f) for f in module.values()] == [True, True, True, False]
    graph.manager.remove(node)
    assert not graph.reaches_derivative(module["a"])


def test_printing():
    graph = CallGraph(module_of({"main": "aab", "a": "a", "b": "a"}))
    assert str(graph) == "@main -> @a x2, @b\n@b -> @a\n@a (recursive) -> @a"
