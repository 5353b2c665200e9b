"""How the toolkit's time grows when a program gets ten times larger.

Each case is built afresh and timed at two sizes, as the best of several runs. The
cycle collector is paused meanwhile: its passes cost by the size of the heap, not of the work.
The exit status is 1 if a case grows more than fifteenfold.
"""

import gc
import itertools
import sys
import time
from collections.abc import Callable

import harness

from letrec.analysis import CallGraph, TypeProperties
from letrec.ir import ANY, FLOAT, INT, Apply, Builder, Graph, Manager, Primitive, Record, constant
from letrec.primitives.scalar import ADD, LESS, MULTIPLY, XOR
from letrec.transforms.inlining import inline_single_calls
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.simplify import RULES, simplify

Work = Callable[[], object]
USE = Primitive("use", lambda node: ANY)
MOST_GROWTH = 15


def function(name: str = "f") -> Graph:
    graph = Graph(name)
    graph.add_parameter(INT)
    graph.result_type = INT
    return graph


def define(graph: Graph, *operands: object) -> Apply:
    builder = Builder(graph)
    node = builder.apply(USE, *operands)
    builder.ret(node)
    return node


def straight_line(size: int) -> tuple[Graph, list[Apply]]:
    main = function()
    builder, value, nodes = Builder(main), main.parameters[0], []
    for _ in range(size):
        value = builder.emit(ADD, value, main.parameters[0])
        nodes.append(value)
    builder.ret(value)
    return main, nodes


def users(size: int) -> Work:
    main, nodes = straight_line(size)

    def work() -> None:
        manager = Manager(main)
        for node in (*main.parameters, *nodes):
            manager.users(node)

    return work


def edits(size: int) -> Work:
    """Each node is replaced by a new one in a validated transaction, and its users are read."""
    main, nodes = straight_line(size)
    manager = Manager(main)

    def work() -> None:
        for node in nodes:
            with manager.building(node) as builder:
                new = builder.emit(XOR, *node.args)
                manager.replace(node, new)
            manager.users(new)

    return work


def edit_and_ask(main: Graph, nodes: list[Apply], question: Callable[..., object]) -> Work:
    """Asks about every function, and then again after giving each a new callee."""

    def work() -> None:
        manager = Manager(main)
        for graph in manager.graphs:
            question(manager, graph)
        for node in nodes:
            leaf = function()
            define(leaf)
            manager.add_edge(node, leaf.constant())
            question(manager, node.graph)

    return work


def chain(size: int) -> tuple[Graph, list[Apply]]:
    """Closures of one parent, each of which mentions the next."""
    graphs = [function() for _ in range(size)]
    ends = [*graphs[1:], 0]
    nodes = [define(g, end, *graphs[0].parameters) for g, end in zip(graphs, ends, strict=True)]
    return graphs[0], nodes


def parent_in_chain(size: int) -> Work:
    return edit_and_ask(*chain(size), Manager.parent)


def groups_in_chain(size: int) -> Work:
    main, nodes = chain(size)
    return edit_and_ask(main, nodes[::-1], Manager.recursive_group)


def groups_in_ring(size: int) -> Work:
    main, nodes = chain(size)
    nodes[-1].args[0] = main.constant()
    return edit_and_ask(main, [], Manager.recursive_group)


def parent_in_diamonds(size: int) -> Work:
    """Consecutive `if`s with a closure for each arm and each join."""
    joins, nodes = [function() for _ in range(size + 1)], []
    for before, after in itertools.pairwise(joins):
        arms = [function(), function()]
        nodes.append(define(before, *arms))
        for arm in arms:
            define(arm, after, *before.parameters)
    define(joins[-1], *joins[0].parameters)
    return edit_and_ask(joins[0], nodes, Manager.parent)


def parent_in_nest(size: int) -> Work:
    """The innermost function reads a value of every level."""
    graphs = [function() for _ in range(size)]
    for outer, inner in itertools.pairwise(graphs):
        define(outer, inner)
    define(graphs[-1], *(graph.parameters[0] for graph in graphs))
    return edit_and_ask(graphs[0], [], Manager.parent)


def edits_in_nest(size: int) -> Work:
    """Each function reads a value of the one around it."""
    graphs = [function() for _ in range(size)]
    levels = zip([graphs[0], *graphs], graphs, [*graphs[1:], 0], strict=False)
    nodes = [define(graph, inner, *outer.parameters) for outer, graph, inner in levels]
    return edit_and_ask(graphs[0], nodes, Manager.parent)


def type_ring(size: int) -> Work:
    ring = [Record("link") for _ in range(size)]
    for record, following in zip(ring, [*ring[1:], ring[0]], strict=True):
        record.fields["next"] = following
    ring[-1].fields["weight"] = FLOAT

    def work() -> None:
        known = TypeProperties()
        for ask in (known.holds_array, known.differentiable, known.needs_counting, known.cyclic):
            for record in ring:
                ask(record)

    return work


def call_chain(size: int) -> Graph:
    graphs = [function() for _ in range(size)]
    for graph, following in zip(graphs, [*graphs[1:], None], strict=True):
        builder, (value,) = Builder(graph), graph.parameters
        result = builder.call(following, value) if following else value
        builder.ret(builder.emit(MULTIPLY, result, value))
    return graphs[0]


def inliner(size: int) -> Work:
    main = call_chain(size)

    def work() -> None:
        manager = Manager(main)
        inline_single_calls(Simplifier(manager, RULES, validate=False))
        assert CallGraph(manager).functions == [main]

    return work


def simplify_calls(size: int) -> Work:
    main = call_chain(size)
    return lambda: simplify(main)


def simplify_ifs(size: int) -> Work:
    main, helper = function(), call_chain(2)
    builder, value = Builder(main), main.parameters[0]
    for bound in range(size):
        (value,) = builder.branch(
            builder.emit(LESS, value, constant(bound)),
            lambda value=value: [builder.call(helper, value)],
            lambda value=value: [value],
        )
    builder.ret(value)
    return lambda: simplify(main)


CASES: list[tuple[str, Callable[[int], Work], int]] = [
    ("manage and list users: nodes", users, 100_000),
    ("validated edits: nodes", edits, 100_000),
    ("parent, with edits: chain of graphs", parent_in_chain, 10_000),
    ("recursive group, with edits: chain of graphs", groups_in_chain, 10_000),
    ("recursive group: ring of graphs", groups_in_ring, 10_000),
    ("parent, with edits: consecutive ifs", parent_in_diamonds, 1_000),
    ("parent, with edits: depth of nesting", edits_in_nest, 1_000),
    ("parent, all levels captured: depth of nesting", parent_in_nest, 1_000),
    ("type properties: ring of types", type_ring, 10_000),
    ("inliner: chain of calls", inliner, 10_000),
    ("simplifier: chain of calls", simplify_calls, 10_000),
    ("simplifier: consecutive ifs", simplify_ifs, 1_000),
]


def seconds(case: Callable[[int], Work], size: int) -> float:
    work = case(size)
    gc.collect()
    gc.disable()
    start = time.perf_counter()
    work()
    elapsed = time.perf_counter() - start
    gc.enable()
    return elapsed


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--runs", type=int, default=5)
    options, rows, worst = parser.parse_args(), [], 0.0
    for name, case, size in CASES:
        times = [(seconds(case, size // 10), seconds(case, size)) for _ in range(options.runs)]
        small, large = map(min, zip(*times, strict=True))
        worst = max(worst, large / small)
        rows.append(
            [name.capitalize(), f"{size:,}", f"{large * 1e3:,.0f}", f"{large / small:.1f}x"]
        )
    head = ["Case", "Size", "Time, ms", "Against a tenth"]
    harness.publish({"toolkit": harness.table(head, rows)}, options.write)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
