"""Untyped programs of nested functions, and the naive definition of each analysis on them."""

import random
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st

from letrec.ir import ANY, Builder, Constant, Effect, Graph, Primitive, constant, show

PURE = Primitive("pure", lambda node: ANY)
EFFECT = Primitive("effect", lambda node: ANY, effect=Effect.WRITE)
RARE = Primitive("rare", lambda node: ANY, effect=Effect.WRITE)

SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def declare(names):
    """A function of one parameter for each name."""
    functions = [Graph(name) for name in names.split()]
    for function in functions:
        function.add_parameter(name=f"{function.name}_x")
    return functions


def x(function):
    return function.parameters[0]


def define(function, *operands):
    """Gives `function` a body that returns `pure(*operands)`, and gives that node."""
    builder = Builder(function)
    node = builder.apply(PURE, *operands)
    builder.ret(node)
    return node


def random_program(rng):
    """Functions in a random lexical tree, each using what Python's scoping would let it see."""
    functions = declare(" ".join(f"f{number}" for number in range(rng.randint(1, 9))))
    around = {functions[0]: [None]}
    for number, function in enumerate(functions[1:], 1):
        outer = rng.choice([None, functions[number - 1], *functions[:number]])
        around[function] = [outer, *around[outer]] if outer else [None]
    values = {f: [x(f), Builder(f).apply(PURE, x(f))] for f in functions}
    for function in functions:
        scopes = [function, *around[function]]
        seen = [value for scope in scopes if scope for value in values[scope]]
        named = [other for other in functions if around[other][0] in scopes]
        inner = [other for other in functions if around[other][0] is function]
        builder = Builder(function)

        def operands(seen=seen, named=named):
            return [rng.choice(rng.choice([seen, named])) for _ in range(rng.randint(0, 3))]

        builder.apply(rng.choice([EFFECT] * 4 + [RARE]), *operands(), *inner[: rng.randint(0, 3)])
        chosen = builder.branch(
            x(function),
            lambda b=builder: [b.apply(PURE, *operands())],
            lambda: [constant(0)],
        )
        builder.ret(builder.apply(PURE, *chosen, *operands()))
    return functions


programs = st.integers(0, 2**32).map(lambda seed: random_program(random.Random(seed)))


def owner(value):
    graph = value.graph
    while graph and graph.owner:
        graph = graph.owner.graph
    return graph


def operands_of(function):
    return [arg for node in function.walk() for arg in node.args]


def used(function):
    constants = [arg.value for arg in operands_of(function) if isinstance(arg, Constant)]
    return Counter(value for value in constants if isinstance(value, Graph))


def free(function):
    return Counter(arg for arg in operands_of(function) if owner(arg) not in (None, function))


def used_total(function):
    found = set(used(function))
    while more := {other for member in found for other in used(member)} - found:
        found |= more
    return found


class Naive:
    """Each analysis straight from its definition."""

    def __init__(self, roots):
        self.graphs = set(roots).union(*map(used_total, roots))
        self.total = {graph: used_total(graph) for graph in self.graphs}
        self.captured = {graph: set() for graph in self.graphs}
        for _ in self.graphs:
            for graph in self.graphs:
                values = set(free(graph)).union(*(self.captured[other] for other in used(graph)))
                self.captured[graph] = {value for value in values if owner(value) is not graph}
        self.parents = {graph: set(map(owner, self.captured[graph])) for graph in self.graphs}

    def parent(self, graph):
        candidates = self.parents[graph]
        innermost = [c for c in candidates if not any(c in self.parents[d] for d in candidates)]
        assert len(innermost) == min(len(candidates), 1)
        return innermost[0] if innermost else None

    def outward(self, graph, stop=None):
        """`graph` and its ancestors, up to but excluding `stop`."""
        return [] if graph is stop else [graph, *self.outward(self.parent(graph), stop)]

    def free_total(self):
        found = {graph: Counter() for graph in self.graphs}
        for graph in self.graphs:
            for value, count in free(graph).items():
                for holder in self.outward(graph, owner(value)):
                    found[holder][value] += count
            for other, count in used(graph).items():
                for holder in self.outward(graph, self.parent(other)) if self.parent(other) else ():
                    found[holder][other] += count
        return found

    def check(self, manager, graphs):
        """Holds the manager's answers about `graphs` against these."""
        assert set(manager.graphs) == self.graphs
        free_total = self.free_total()
        for graph in graphs:
            total = self.total[graph]
            group = {other for other in total if graph in self.total[other]}
            assert manager.parent(graph) is self.parent(graph)
            assert set(manager.parents_total(graph)) == self.parents[graph]
            assert set(manager.captured(graph)) == self.captured[graph]
            assert set(manager.children(graph)) == {g for g in total if self.parent(g) is graph}
            assert set(manager.scope(graph)) == {g for g in self.graphs if graph in self.outward(g)}
            assert manager.free_variables(graph) == free(graph)
            assert manager.free_variables_total(graph) == free_total[graph]
            assert manager.graphs_used(graph) == used(graph)
            assert set(manager.graphs_used_total(graph)) == total
            assert manager.recursive(graph) == (graph in total)
            assert set(manager.recursive_group(graph)) == group
            ops = {node.op for other in total | {graph} for node in other.walk()}
            assert manager.primitives_total(graph) == ops


def snapshot(manager):
    """All that an edit can change, order included."""
    nodes = list(manager.all_nodes())
    return (
        show(*manager.roots),
        manager.roots,
        [(g, list(manager.graphs_used(g).items()), manager.graph_users(g)) for g in manager.graphs],
        [(node, manager.users(node), manager.jumps(node)) for node in nodes],
    )
