"""Calls of Python that happen once, however often the code around them runs.

Each first looks at a cursor into the journal. At the journal's end it calls Python and notes the
answer. Anywhere else it is being replayed, and takes the answer from there.

A function with rules is replayed by its rule, which need not ask the same things. So each of its
answers follows a digest of the question, and an empty entry ends those of one call.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from letrec.autodiff.flow import callees
from letrec.autodiff.idioms import become_item
from letrec.host import replay
from letrec.host.callouts import Host
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import copy_function
from letrec.ir.components import reachable
from letrec.ir.control import callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import functions
from letrec.ir.types import INT, NONE, Handle, List, Record, Type, parts
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import EXTENT, ZEROS
from letrec.primitives.derivative import CUSTOM, CUSTOM_VJP
from letrec.primitives.foreign import draws
from letrec.primitives.heap import APPEND, GET_FIELD, GET_ITEM, LENGTH, NEW_RECORD, SET_FIELD
from letrec.primitives.host import CALL_HOST
from letrec.primitives.replay import ANSWER, CALLS
from letrec.primitives.scalar import ADD, EQUAL, LESS

_BOOKKEEPING = (replay.recall_answer, replay.digest_question)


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
    if (node.op in CUSTOM or node.op is CALL_HOST) and node.attr.is_repeated:
        return False
    if node.op in CUSTOM:
        return any(map(_has_effect, _nodes_within(node.attr.split(node)[0])))
    is_asking = node.op is CALL_HOST and node.attr.function not in _BOOKKEEPING
    return is_asking and not _uses_generator(node)


def _nodes_within(roots: Iterable[Graph]) -> Iterator[Apply]:
    return (node for graph in functions(*roots) for node in graph.walk())


def _has_effect(node: Apply) -> bool:
    """A callback, or a call that is made only for its effect, such as `print`."""
    is_host = node.op is CALL_HOST and not _uses_generator(node)
    return is_host and (node.attr.is_callback or node.type is NONE)


def asking_python(roots: Iterable[Graph]) -> set[Graph]:
    """Of these functions and those that they call, the ones that need a journal themselves."""
    return {graph for graph in reachable(roots, callees) if any(map(_asks_python, graph.walk()))}


def with_journal(
    builder: Builder, function: Graph, askers: Collection[Graph], answers: Node
) -> tuple[Graph, Node]:
    """A copy of `function` in which `askers` keep the journal, and its new last argument."""
    type_ = Record("journal", {"answers": answers.type, "cursor": INT})
    copy = with_parameter(function, askers, type_, _asks_python, _Rules(type_).journal)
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
    copies = {graph: copy_function(graph) for graph in reachable(users, callers.__getitem__)}
    for original, copy in copies.items():
        added = copy.add_parameter(type_)
        for node in list(copy.walk()):
            if node.op in CALLS and (target := callee(node)) and target in copies:
                node.args = [copies[target].constant(), *node.args[1:], added]
            elif original in users and needs_it(node):
                rewrite(node, added)
    return copies[function]


def handing_down(function: Graph, placeholder: Primitive, type_: Type) -> Graph:
    """A copy of `function` with a new last argument, which stands where that primitive did."""

    def hand(node: Apply, given: Node) -> None:
        become_item(node, Builder.ahead_of(node).emit(MAKE_TUPLE, given), 0)

    graphs = reachable([function], callees)
    users = [function, *(g for g in graphs if any(n.op is placeholder for n in g.walk()))]
    return with_parameter(function, users, type_, lambda node: node.op is placeholder, hand)


def _recall(b: Builder, type_: Type, answers: Node, index: Node) -> Node:
    if type_ is NONE:
        return constant(None)
    return call_python(b, replay.recall_answer, type_, b.emit(GET_ITEM, answers, index))


def _keep(b: Builder, answers: Node, answer: Node) -> Node:
    if answer.type is NONE:
        b.emit(APPEND, answers, b.emit(ZEROS, constant(0), type=ANSWER))
    else:
        b.emit(APPEND, answers, call_python(b, replay.keep_answer, ANSWER, answer))
    return answer


def _open(node: Apply, journal: Node, before: Apply | None) -> tuple[Builder, Node, Node, Node]:
    """A builder, the answers, the cursor, and whether this is a replay."""
    assert node.graph
    b = Builder(node.graph, before, node.position)
    answers, cursor = (b.emit(GET_FIELD, journal, attr=name) for name in ("answers", "cursor"))
    return b, answers, cursor, b.emit(LESS, cursor, b.emit(LENGTH, answers))


def _ask(b: Builder, node: Apply) -> Node:
    return b.emit(CALL_HOST, *node.args, attr=node.attr, type=node.type)


def _is_end(b: Builder, answers: Node, index: Node) -> Node:
    return b.apply(EQUAL, b.emit(EXTENT, b.emit(GET_ITEM, answers, index), attr=0), 0)


def _ask_once(node: Apply, journal: Node) -> None:
    b, answers, cursor, is_replay = _open(node, journal, node)
    b.emit(SET_FIELD, journal, b.apply(ADD, cursor, 1), attr="cursor")
    answer = b.branch(
        is_replay,
        lambda: [_recall(b, node.type, answers, cursor)],
        lambda: [_keep(b, answers, _ask(b, node))],
    )
    become_item(node, b.emit(MAKE_TUPLE, *answer), 0)


def _ask_unless_asked(node: Apply, journal: Node) -> None:
    b, answers, cursor, is_replay = _open(node, journal, node)
    question = call_python(b, replay.digest_question, INT, constant(node.attr.name), *node.args)

    def move_on(answer: Node) -> list[Node]:
        b.emit(SET_FIELD, journal, b.apply(ADD, cursor, 2), attr="cursor")
        return [answer]

    def record() -> list[Node]:
        answer = _ask(b, node)
        _keep(b, answers, question)
        return move_on(_keep(b, answers, answer))

    def recall() -> list[Node]:
        (is_same,) = b.branch(
            _is_end(b, answers, cursor),
            lambda: [constant(False)],
            lambda: [b.emit(EQUAL, _recall(b, INT, answers, cursor), question)],
        )
        return b.branch(
            is_same,
            lambda: move_on(_recall(b, node.type, answers, b.apply(ADD, cursor, 1))),
            lambda: [_ask(b, node)],
        )

    become_item(node, b.emit(MAKE_TUPLE, *b.branch(is_replay, recall, record)), 0)


def _end_answers(call: Apply, journal: Node) -> None:
    """Moves the cursor past the end of what a function with rules has asked."""
    b, answers, cursor, is_replay = _open(call, journal, call.next)

    def mark_end() -> None:
        _keep(b, answers, constant(None))

    b.branch(is_replay, tuple, mark_end)
    with b.loop([cursor]) as loop:
        (index,) = b.graph.parameters
        b.branch(_is_end(b, answers, index), lambda: b.exit(loop, [index]))
        b.repeat(loop, [b.apply(ADD, index, 2)])
    b.emit(SET_FIELD, journal, b.apply(ADD, loop.results[0], 1), attr="cursor")


class _Rules:
    """Hands a journal to functions with rules, after the operands that they never copy."""

    def __init__(self, type_: Type) -> None:
        self._type = type_
        self._made: dict[Graph, Graph] = {}

    def journal(self, node: Apply, journal: Node) -> None:
        if node.op in CUSTOM:
            self._hand_over(node, journal)
            _end_answers(node, journal)
        else:
            _ask_once(node, journal)

    def _within(self, node: Apply, journal: Node) -> None:
        (self._hand_over if node.op in CUSTOM else _ask_unless_asked)(node, journal)

    def _hand_over(self, call: Apply, journal: Node) -> None:
        custom = call.attr
        graphs = custom.split(call)[0]
        # A backward rule runs once for each cotangent, so it keeps no journal.
        backward = graphs[2] if call.op is CUSTOM_VJP else None
        taking = [self._taking(g, custom.live, g is not backward).constant() for g in graphs]
        operands = call.args[len(graphs) :]
        call.args = [*taking, *operands[: custom.live], journal, *operands[custom.live :]]
        call.attr = replace(custom, fixed=custom.fixed + 1, live=custom.live + 1)

    def _taking(self, function: Graph, place: int, keeps_journal: bool) -> Graph:
        if function in self._made:
            return self._made[function]
        made = self._made[function] = Graph(function.name, function.position)
        made.result_type, types = function.result_type, [p.type for p in function.parameters]
        args = [made.add_parameter(t) for t in (*types[:place], self._type, *types[place:])]
        journal = args.pop(place)

        def needs_it(node: Apply) -> bool:
            return _asks_python(node) if node.op in CUSTOM else _has_effect(node)

        users = [f for f in reachable([function], callees) if any(map(needs_it, f.walk()))]
        if keeps_journal and users:
            function = with_parameter(function, users, self._type, needs_it, self._within)
            args.append(journal)
        b = Builder(made, position=made.position)
        b.ret(b.call(function, *args))
        return made
