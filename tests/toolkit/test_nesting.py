import pytest
from hypothesis import given
from hypothesis import strategies as st
from toolkit.nested_programs import PURE, SEEDED, Naive, declare, define, programs, x

from letrec.analysis import strongly_connected
from letrec.ir import Builder, IRError, Manager, show, verify


@SEEDED
@given(programs, st.randoms(use_true_random=False))
def test_analyses_match_their_definitions_in_any_order_of_asking(functions, rng):
    verify(functions[0])
    manager = Manager(functions[0])
    Naive(functions[:1]).check(manager, rng.sample(manager.graphs, len(manager.graphs)))


@SEEDED
@given(st.lists(st.lists(st.integers(0, 7), max_size=3), min_size=8, max_size=8))
def test_components_are_the_classes_of_mutual_reach_with_successors_first(edges):
    reach = [{node, *edges[node]} for node in range(8)]
    for _ in range(3):
        reach = [set().union(*(reach[other] for other in found)) for found in reach]
    components = strongly_connected(range(8), edges.__getitem__)
    place = {node: index for index, component in enumerate(components) for node in component}
    assert sorted(node for component in components for node in component) == list(range(8))
    for a in range(8):
        for b in reach[a]:
            assert place[a] == place[b] if a in reach[b] else place[a] > place[b]


def test_closure_first_met_under_its_owner_still_counts():
    """A search with visited marks meets `c` under `h`, skips it later, and finds no parent."""
    h, c, g, other = declare("h c g other")
    define(h, c, g)
    define(c, x(h), other)
    define(g, h, c)
    define(other)
    assert Manager(h).parents_total(g) == [h]


def test_nested_function_that_captures_nothing_is_top_level():
    outer, inner = declare("outer inner")
    define(outer, inner)
    define(inner, x(inner))
    manager = Manager(outer)
    assert manager.parent(inner) is None
    assert manager.scope(outer) == [outer]


def test_scope_is_transitive_and_children_are_not():
    a, b, c = declare("a b c")
    define(a, b)
    define(b, c)
    define(c, x(a), x(b))
    manager = Manager(a)
    assert manager.children(a) == [b]
    assert manager.scope(a) == [a, b, c]


def test_free_variable_counts_are_summed():
    a, b, c = declare("a b c")
    define(a, b)
    define(b, c, x(a))
    define(c, x(a), x(a), x(b), b)
    assert Manager(a).free_variables_total(b) == {x(a): 3, b: 1}


def test_recursive_group_is_the_component_not_one_cycle():
    a, b, c, leaf = declare("a b c leaf")
    define(a, b, c, leaf)
    define(b, a)
    define(c, a)
    define(leaf)
    manager = Manager(a)
    assert manager.recursive_group(b) == (a, b, c)
    assert manager.recursive_group(leaf) == ()


def test_unrelated_parents_are_an_error():
    main, left, right, both = declare("main left right both")
    define(main, left, right)
    define(left, both)
    define(right, both)
    define(both, x(left), x(right))
    with pytest.raises(IRError, match=r"ill-nested IR: main needs .* which does not enclose it"):
        Manager(main).parent(both)


def test_value_of_an_unreachable_function_is_an_error():
    main, stranger = declare("main stranger")
    define(main, x(stranger))
    with pytest.raises(IRError, match=r"main needs <parameter stranger_x: any> of stranger"):
        Manager(main).parent(main)


def test_consecutive_diamonds_are_not_walked_path_by_path():
    """200 `if`s written as closures make 2 ** 200 paths."""
    main, *joins = declare("main" + " join" * 200)
    for before, after in zip([main, *joins], joins, strict=False):
        arms = declare("then else")
        define(before, *arms)
        for arm in arms:
            define(arm, after)
    define(joins[-1], x(main))
    manager = Manager(main)
    assert {manager.parent(graph) for graph in manager.graphs} == {None, main}


def test_deep_nesting_needs_no_deep_python_stack():
    chain = declare("f " * 3000)
    for outer, function, inner in zip([chain[0], *chain], chain, [*chain[1:], 0], strict=False):
        define(function, x(outer), inner)
    manager = Manager(chain[0])
    verify(chain[0])
    assert [manager.parent(function) for function in chain] == [None, *chain[:-1]]
    assert manager.scope(chain[0]) == chain


def test_deep_regions_need_no_deep_python_stack():
    (main,) = declare("main")
    builder = Builder(main)
    for _ in range(3000):
        with builder.block() as block:
            pass
        builder.ret(x(main))
        builder = Builder(block.regions[0])
    builder.ret(builder.emit(PURE, x(main)))
    verify(main)
    assert show(main).count("block") == 3000
    assert Manager(main).use_count(x(main)) == 3001


def test_an_edit_keeps_the_answers_that_it_cannot_change():
    main, even, odd = declare("main even odd")
    top = define(main, even)
    back = define(odd, even)
    define(even, odd)
    manager = Manager(main)
    group = manager.recursive_group(even)
    manager.add_edge(top, odd.constant())
    assert manager.recursive_group(even) is group
    manager.set_edge(back, 0, x(odd))
    assert not manager.recursive(even)
