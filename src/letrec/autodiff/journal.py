"""Calls of Python that happen once, however often the code around them runs.

Each first looks at a cursor into the journal. At the journal's end it calls Python and notes the
answer. Anywhere else it is being replayed, and takes the answer from there.
"""

from collections.abc import Callable, Collection, Iterable

from letrec.autodiff.flow import callees
from letrec.host import replay
from letrec.host.callouts import Host
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.components import reachable
from letrec.ir.control import callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import INT, NONE, Handle, List, Record, Type, parts
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import ZEROS
from letrec.primitives.foreign import draws
from letrec.primitives.heap import APPEND, GET_FIELD, GET_ITEM, LENGTH, NEW_RECORD, SET_FIELD
from letrec.primitives.host import CALL_HOST
from letrec.primitives.replay import ANSWER, CALLS
from letrec.primitives.scalar import ADD, LESS


class Answers(List):
    """The journal of a gradient's checkpoints, which is the one thing that they do not rewind."""


def call_python(
    builder: Builder, function: Callable[..., object], result: Type, *args: Node
) -> Node:
    return builder.emit(CALL_HOST, *args, attr=Host(function.__name__, function), type=result)


def _uses_generator(node: Apply) -> bool:
    """Such a node runs again, on the state that is put back. Spawning is no part of that state."""
    if node.op is not CALL_HOST or node.attr.name == "spawn":
        return draws(node)
    given = (part for arg in node.args for part in parts(arg.type))
    return any(isinstance(part, Handle) for part in given)


def may_draw(function: Graph) -> bool:
    return any(_uses_generator(node) for graph in functions(function) for node in graph.walk())


def _asks_python(node: Apply) -> bool:
    """A replay inside this one may be left out the next time, so its recalls are not noted."""
    is_asking = node.op is CALL_HOST and node.attr.function is not replay.recall_answer
    return is_asking and not _uses_generator(node)


def asking_python(roots: Iterable[Graph]) -> set[Graph]:
    """Of these functions and those that they call, the ones that need a journal themselves."""
    return {graph for graph in reachable(roots, callees) if any(map(_asks_python, graph.walk()))}


def with_journal(
    builder: Builder, function: Graph, askers: Collection[Graph], answers: Node
) -> tuple[Graph, Node]:
    """A copy of `function` in which `askers` keep the journal, and its new last argument."""
    type_ = Record("journal", {"answers": answers.type, "cursor": INT})
    copy = with_parameter(function, askers, type_, _asks_python, _ask_once)
    return copy, builder.emit(NEW_RECORD, answers, null(INT), type=type_)


def with_parameter(
    function: Graph,
    users: Collection[Graph],
    type_: Type,
    needs_it: Callable[[Apply], bool],
    rewrite: Callable[[Apply, Node], None],
) -> Graph:
    """A copy of `function` that hands a new last argument down to some nodes of `users`."""
    everything = reachable([function], callees)
    callers: dict[Graph, list[Graph]] = {graph: [] for graph in everything}
    for graph in everything:
        for called in callees(graph):
            callers[called].append(graph)
    copies = {
        graph: Graph(graph.name, graph.position) for graph in reachable(users, callers.__getitem__)
    }
    for original, copy in copies.items():
        copy.result_type = original.result_type
        Cloner().copy([(original, copy)])
        added = copy.add_parameter(type_)
        for node in list(copy.walk()):
            if node.op in CALLS and (target := callee(node)) and target in copies:
                node.args = [copies[target].constant(), *node.args[1:], added]
            elif original in users and needs_it(node):
                rewrite(node, added)
    return copies[function]


def _ask_once(node: Apply, journal: Node) -> None:
    assert node.graph
    b = Builder(node.graph, node, node.position)
    answers, cursor = (b.emit(GET_FIELD, journal, attr=name) for name in ("answers", "cursor"))
    b.emit(SET_FIELD, journal, b.apply(ADD, cursor, 1), attr="cursor")

    def recall() -> list[Node]:
        if node.type is NONE:
            return [constant(None)]
        return [call_python(b, replay.recall_answer, node.type, b.emit(GET_ITEM, answers, cursor))]

    def ask() -> list[Node]:
        answer = b.emit(CALL_HOST, *node.args, attr=node.attr, type=node.type)
        if node.type is NONE:
            b.emit(APPEND, answers, b.emit(ZEROS, constant(0), type=ANSWER))
        else:
            b.emit(APPEND, answers, call_python(b, replay.keep_answer, ANSWER, answer))
        return [answer]

    answer = b.branch(b.emit(LESS, cursor, b.emit(LENGTH, answers)), recall, ask)
    node.op, node.args, node.attr = TUPLE_GET, [b.emit(MAKE_TUPLE, *answer)], 0
