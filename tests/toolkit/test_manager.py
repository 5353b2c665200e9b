import random

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from toolkit.nested_programs import (
    EFFECT,
    PURE,
    RARE,
    SEEDED,
    Naive,
    declare,
    define,
    programs,
    snapshot,
    x,
)

from letrec.ir import FLOAT, INT, Apply, Builder, IRError, Manager, Module, constant, show, verify
from letrec.ir.control import EXIT
from letrec.ir.traversal import definitions
from letrec.primitives.scalar import ADD, NEGATIVE


@pytest.fixture
def line():
    """`c`, `b` and `a`, and then a user of `a`, in one function."""
    (main,) = declare("main")
    builder = Builder(main)
    c, b, a = (builder.apply(PURE, x(main), n) for n in range(3))
    user = builder.emit(EFFECT, a, a)
    builder.ret(x(main))
    return Manager(main), a, b, c, user


def test_users_have_their_operand_index(line):
    manager, a, _, _, user = line
    assert manager.users(a) == [(user, 0), (user, 1)]


@pytest.mark.parametrize("backwards", [False, True])
def test_replacements_compose_in_either_order(line, backwards):
    manager, a, b, c, user = line
    with manager.transaction():
        for old, new in [(a, b), (b, c)][:: -1 if backwards else 1]:
            manager.replace(old, new)
    assert user.args == [c, c]
    assert a not in manager


def test_replacing_a_value_by_a_managed_function_of_it_makes_no_cycle(line):
    manager, a, _, _, user = line
    with manager.building(user) as builder:
        inner = builder.emit(PURE, a)
        outer = builder.emit(PURE, inner, a)
    manager.replace(a, outer)
    assert (inner.args, outer.args, user.args) == ([a], [inner, a], [outer, outer])


def test_an_edge_set_twice_rolls_back_to_its_first_value(line):
    manager, _, b, c, user = line
    before = snapshot(manager)
    with pytest.raises(KeyError), manager.transaction():
        manager.set_edge(user, 0, b)
        manager.set_edge(user, 0, c)
        raise KeyError
    assert snapshot(manager) == before


def test_an_inner_transaction_is_a_savepoint(line):
    manager, a, b, c, user = line
    with manager.transaction():
        manager.set_edge(user, 0, b)
        with pytest.raises(KeyError), manager.transaction():
            manager.set_edge(user, 1, c)
            raise KeyError
    assert user.args == [b, a]


def test_unused_nodes_go_but_effects_stay(line):
    manager, a, b, _, user = line
    manager.set_edge(manager.roots[0].terminator, 0, user)
    manager.set_edge(manager.roots[0].terminator, 0, constant(0))
    manager.remove_unused_nodes()
    assert user in manager and a in manager
    assert b not in manager


def test_a_dead_recursive_group_goes():
    main, even, odd, leaf = declare("main even odd leaf")
    top = define(main, even, leaf)
    define(even, odd, leaf, x(main))
    define(odd, even, odd)
    define(leaf)
    manager = Manager(main)
    manager.set_edge(top, 0, constant(0))
    assert manager.graphs == [main, leaf]
    assert manager.users(x(main)) == []


def test_roots_are_added_kept_and_removed():
    a, b, shared = declare("a b shared")
    define(a, shared, a)
    define(b, shared)
    define(shared)
    manager = Manager(a)
    manager.add_graph(b)
    manager.remove_roots([a])
    assert (manager.roots, manager.graphs) == ([b], [shared, b])
    manager.keep_roots([shared])
    assert manager.graphs == [shared]
    with pytest.raises(IRError, match="not a root: a"):
        manager.remove_roots([a])


@pytest.fixture
def typed():
    module = Module()
    helper = module.function("helper", {"n": INT}, INT)
    negated = helper.emit(NEGATIVE, *helper.graph.parameters)
    helper.ret(negated)
    main = module.function("main", {"m": INT}, INT)
    call = main.call(helper.graph, *main.graph.parameters)
    total = main.apply(ADD, call, 1)
    main.ret(total)
    return Manager(main.graph), helper.graph, call, total


def test_a_parameter_is_added_together_with_its_argument(typed):
    manager, helper, call, _ = typed
    with pytest.raises(IRError, match=r"in main, at `%0: int = call"):
        manager.add_parameter(helper, FLOAT)
    with manager.transaction():
        manager.add_parameter(helper, FLOAT, "scale")
        manager.add_edge(call, constant(0.5))
    assert "def @helper(%n: int, %scale: float)" in show(helper)


def test_one_graph_moves_into_another(typed):
    manager, helper, call, _ = typed
    with manager.transaction():
        manager.replace(x(helper), call.args[1])
        manager.move_nodes(helper, call)
        manager.replace(call, helper.terminator.args[0])
        manager.remove(call)
    assert helper not in manager
    assert [node.op.name for node in manager.roots[0].body] == ["negative", "add", "return"]
    assert manager.free_variables(manager.roots[0]) == {}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, helper, call, total: m.set_edge(total, 1, constant(0.5)), "one dtype"),
        (lambda m, helper, call, total: m.set_edge(call, 1, total), "not defined before"),
        (lambda m, helper, call, total: m.set_edge(total, 1, x(helper)), "out of scope"),
        (lambda m, helper, call, total: m.set_edge(total, 2, call), "no operand 2"),
        (lambda m, helper, call, total: m.set_edge(total, 1, 3), "must be a node"),
        (lambda m, helper, call, total: m.remove(call), "not defined"),
        (lambda m, helper, call, total: m.remove(total.next), "terminator"),
        (lambda m, helper, call, total: m.replace(total.next, call), "terminator"),
        (lambda m, helper, call, total: m.move(total, call), "not defined before"),
        (lambda m, helper, call, total: m.set_parameters(helper, []), "values of types"),
        (lambda m, helper, call, total: m.remove(Apply(PURE)), "not a node of this manager"),
    ],
)
def test_an_invalid_edit_is_refused_and_changes_nothing(typed, edit, message):
    before = snapshot(typed[0])
    with pytest.raises(IRError, match=message):
        edit(*typed)
    assert snapshot(typed[0]) == before


def test_order_follows_the_body_however_nodes_are_inserted():
    (main,) = declare("main")
    rng, nodes = random.Random(0), [define(main)]
    for _ in range(3000):
        nodes.append(Apply(PURE))
        main.body.insert(nodes[-1], rng.choice([nodes[0], nodes[-2], rng.choice(nodes[:-1])]))
    orders = [node.order for node in main.body]
    assert orders == sorted(set(orders))


class Abandon(Exception):
    pass


class Editing(RuleBasedStateMachine):
    """Random edits, most of them invalid, judged by the verifier and by a manager made afresh."""

    @initialize(functions=programs)
    def start(self, functions):
        self.functions = functions
        self.manager = Manager(functions[0])

    def edit(self, rng):
        manager = self.manager
        graph = rng.choice(manager.graphs)
        node, other = (rng.choice(list(g.walk())) for g in (graph, rng.choice(manager.graphs)))
        values = list(definitions(rng.choice([graph, rng.choice(manager.graphs)])))
        function = rng.choice(self.functions)
        value = rng.choice([rng.choice(values), values[0], function.constant(), constant(1)])
        match rng.randrange(12):
            case 0 | 1 | 2 if node.args:
                manager.set_edge(node, rng.randrange(len(node.args)), value)
            case 3:
                manager.add_edge(node, value)
            case 4:
                manager.replace(rng.choice(values), value)
            case 5:
                manager.builder(node).emit(rng.choice([PURE, EFFECT, RARE]), value)
            case 6 if not node.op.terminates:
                manager.remove(node)
            case 7 if node.op is not EXIT and (node.next or rng.random() < 0.2):
                manager.move(node, other)
            case 8:
                manager.set_parameters(
                    graph, [manager.add_parameter(graph), *graph.parameters[1:-1]]
                )
            case 9:
                manager.add_graph(function)
            case 10:
                manager.keep_roots([rng.choice(manager.graphs)])
            case 11:
                manager.move_nodes(graph, other)

    @rule(seed=st.integers(0, 2**32))
    def transact(self, seed):
        manager, rng = self.manager, random.Random(seed)
        before, valid = snapshot(manager), False
        try:
            with manager.transaction():
                for _ in range(rng.choice([1, 1, 2, 4])):
                    self.edit(rng)
                    if not all(graph.terminator for graph in manager.graphs):
                        break
                if well_formed(manager.roots) and rng.random() < 0.3:
                    for graph in manager.roots:  # answers that a rollback must forget
                        manager.captured(graph)
                        manager.recursive(graph)
                    raise Abandon
                valid = well_formed(manager.roots)
        except (Abandon, IRError):
            assert not valid
            assert snapshot(manager) == before
        verify(*manager.roots)
        fresh = Manager(*manager.roots)
        assert set(manager.all_nodes()) == set(fresh.all_nodes())
        assert all(manager.users(node) == fresh.users(node) for node in fresh.all_nodes())
        assert all(manager.graph_users(g) == fresh.graph_users(g) for g in fresh.graphs)
        Naive(manager.roots).check(manager, rng.sample(manager.graphs, len(manager.graphs) // 2))


def well_formed(roots):
    try:
        verify(*roots)
    except IRError:
        return False
    return True


TestEditing = Editing.TestCase
TestEditing.settings = settings(SEEDED, max_examples=80, stateful_step_count=25)
