"""Cuts very long functions into pieces, since LLVM's time grows faster than their length.

Its allocation of registers, for one, costs the number of blocks times that of the live values, and
all that a gradient keeps is live at once.
"""

from collections import defaultdict
from collections.abc import Iterator

from letrec.analysis.call_graph import call_groups
from letrec.analysis.repetition import jumps_out
from letrec.ir.builder import Builder, constant
from letrec.ir.control import is_tail_call
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import named_graph, producer, subtree
from letrec.ir.types import FLOAT, NEVER, Array, same_representation
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import LOAD, STORE, UNSET, ZEROS
from letrec.primitives.depth import DEEPEN
from letrec.primitives.idioms import items

SHORTEST, _LONGEST, _TOO_LONG = 150, 500, 2000
"""The nodes in a piece, and in a function that is cut."""


def size(function: Graph) -> int:
    return sum(1 for _ in function.walk())


def split_functions(entry: Graph) -> None:
    for group in call_groups(entry):
        for function in group:
            if size(function) > _TOO_LONG:
                _split(function, set(group))


def _runs(region: Graph, group: set[Graph]) -> Iterator[list[Apply]]:
    """Neighbouring nodes that control enters at the first and leaves after the last."""
    run, weight = list[Apply](), 0
    for node in region.body:
        inside = list(subtree(node))
        recurses = any(
            n.op is DEEPEN or (n.args and named_graph(n.args[0]) in group) for n in inside
        )
        is_last = node.op.terminates or is_tail_call(node) or node.type is NEVER
        stays = is_last or recurses or len(inside) > _LONGEST or any(jumps_out(node))
        if stays or weight + len(inside) > _LONGEST:
            yield from [run] if weight >= SHORTEST else ()
            run, weight = [], 0
        if not stays:
            run.append(node)
            weight += len(inside)
        elif not node.op.extent:  # the body of a kernel is one formula
            for inner in node.regions:
                yield from _runs(inner, group)


def _homes(runs: list[list[Apply]]) -> dict[Node, int]:
    """The run that defines each value."""
    home: dict[Node, int] = {}
    for index, run in enumerate(runs):
        for node in (inner for outer in run for inner in subtree(outer)):
            parameters = [parameter for region in node.regions for parameter in region.parameters]
            home.update(dict.fromkeys([node, *node.results, *parameters], index))
    return home


def _pass_floats_in_memory(function: Graph, runs: list[list[Apply]]) -> None:
    """Otherwise they would all be live in the caller of the pieces."""
    home, places, stores = (
        _homes(runs),
        dict[Node, Constant](),
        defaultdict[Node, list[Apply]](list),
    )
    frame = Builder(function, function.body.first).emit(ZEROS, attr=UNSET, type=Array(float, 1))
    for index, run in enumerate(runs):
        loaded: dict[Node, Node] = {}
        for outer in list(run):
            assert outer.graph
            for node in subtree(outer):
                for value in node.args:
                    is_float = same_representation(value.type, FLOAT)
                    if is_float and home.get(value, index) != index and value not in loaded:
                        place = places.setdefault(value, constant(len(places)))
                        loaded[value] = load = Builder(outer.graph, outer).emit(LOAD, frame, place)
                        run.insert(run.index(outer), load)
                node.args = [loaded.get(value, value) for value in node.args]
    for value, place in places.items():
        source = producer(value)
        assert source and source.graph
        stores[source].append(Builder(source.graph, source.next).emit(STORE, frame, place, value))
    for run in runs:
        run[:] = [node for outer in run for node in (outer, *reversed(stores[outer]))]
    frame.args = [constant(len(places))]


def _split(function: Graph, group: set[Graph]) -> None:
    if not (runs := list(_runs(function, group))):
        return
    _pass_floats_in_memory(function, runs)
    home = _homes(runs)
    given, made = ([dict[Node, None]() for _ in runs] for _ in range(2))
    for node in function.walk():
        for arg in node.args:
            if arg.graph and home.get(arg) != home.get(node):
                if node in home:
                    given[home[node]][arg] = None
                if arg in home:
                    made[home[arg]][arg] = None
    outside: dict[Node, Node] = {}
    for run, inputs, outputs in zip(runs, given, made, strict=True):
        outside.update(_outline(function.name, run, list(inputs), list(outputs)))
    for node in function.walk():
        node.args = [outside.get(arg, arg) for arg in node.args]


def _outline(
    name: str, run: list[Apply], inputs: list[Node], outputs: list[Node]
) -> dict[Node, Node]:
    """Puts a call in place of the nodes, and gives what stands for their values after it."""
    region, following, piece = run[0].graph, run[-1].next, Graph(f"{name}.piece")
    assert region
    parameters = {value: piece.add_parameter(value.type, value.name) for value in inputs}
    for node in run:
        region.body.remove(node)
        piece.body.insert(node)
    for node in piece.walk():
        node.args = [parameters.get(arg, arg) for arg in node.args]
    inside, caller = Builder(piece), Builder(region, following)
    inside.ret(result := inside.emit(MAKE_TUPLE, *outputs))
    piece.result_type = result.type
    return dict(zip(outputs, items(caller, caller.call(piece, *inputs)), strict=True))
