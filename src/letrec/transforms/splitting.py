"""Cuts very long functions into pieces, since LLVM's time grows faster than their length.

Its allocation of registers, for one, costs the number of blocks times that of the live values, and
all that a gradient keeps is live at once. So values go from piece to piece in records, or else
they would all be live in the caller of the pieces.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from zlib import crc32

from letrec.analysis.call_graph import call_groups
from letrec.analysis.type_properties import is_counted
from letrec.ir.builder import Builder
from letrec.ir.control import EXIT, REPEAT, RETURN, is_tail_call
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import named_graph, subtree
from letrec.ir.types import NEVER, NONE, Array, Record, Scalar
from letrec.primitives.aggregate import MAKE_TUPLE, RETAG
from letrec.primitives.depth import DEEPEN
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.heap import GET_FIELD, NEW_LIST, NEW_RECORD
from letrec.primitives.idioms import items

SHORTEST, _LONGEST, _TOO_LONG = 150, 500, 2000
"""The nodes in a piece, and in a function that is cut."""
_WIDEST, _TOO_WIDE = 32, 200
"""The values in a part of a tape's entry, and in an entry that is cut."""
_PARCEL = "parcel"

_Run = list[Apply]


def size(function: Graph) -> int:
    return sum(1 for _ in function.walk())


def source_hash(node: Apply) -> int:
    """Of the name of the function that a node comes from, which edits to other code leave alone."""
    return crc32(ascii(node.position and node.position.function).encode())


def split_functions(entry: Graph) -> None:
    groups = call_groups(entry)
    _narrow_tape_entries([function for group in groups for function in group])
    for group in groups:
        for function in group:
            before = 2 * (nodes := size(function))
            while _TOO_LONG < nodes <= before // 2:  # the calls of the pieces may be too many
                _split(function, set(group))
                before, nodes = nodes, size(function)


def _narrow_tape_entries(functions: list[Graph]) -> None:
    """A region saves all its values at its end, where they would all be live."""
    channels = defaultdict[Channel, list[Apply]](list)
    for node in (node for function in functions for node in function.walk()):
        if node.op in (PUSH, TAKE) and len(node.args[1:] or node.results) > _TOO_WIDE:
            channels[node.attr].append(node)
    standing: dict[Node, Node] = {}
    for nodes in channels.values():
        if [node.op for node in nodes] == [PUSH, TAKE] and nodes[0].next is nodes[1]:
            standing |= _bypass(*nodes)
        count = len(nodes[0].args[1:] or nodes[0].results)
        spans = {Channel(): slice(at, at + _WIDEST) for at in range(0, count, _WIDEST)}
        for node in nodes:
            assert node.graph
            builder, (tape, *values) = Builder(node.graph, node, node.position), node.args
            for channel, span in spans.items() if node.op is PUSH else reversed(spans.items()):
                part = builder.emit(node.op, tape, *values[span], attr=channel, type=NONE)
                standing |= {old: part.add_result(old.type, old.name) for old in node.results[span]}
            node.graph.body.remove(node)
    for function in functions if standing else ():
        for node in function.walk():
            for index, arg in enumerate(node.args):
                while arg in standing:
                    node.args[index] = arg = standing[arg]


def _bypass(push: Apply, take: Apply) -> dict[Node, Node]:
    """Takes off the tape what is popped at once, and gives what stands for the results."""
    pairs = list(zip(take.results, push.args[1:], strict=True))
    direct: dict[Node, Node] = {
        result: value
        for result, value in pairs
        if result.type is value.type and not isinstance(value, Constant)
        if push.args[0] is take.args[0]
    }
    take.results = [result for result, _ in pairs if result not in direct]
    push.args[1:] = [value for result, value in pairs if result not in direct]
    return direct


def _is_data(value: Node, depth: int = 4) -> bool:
    if depth and isinstance(value, Apply) and value.op in (MAKE_TUPLE, RETAG, NEW_LIST):
        return all(_is_data(arg, depth - 1) for arg in value.args)
    return isinstance(value, Constant)


def _cost(node: Apply) -> int:
    """A table costs nothing, and so is not cut."""
    return 0 if _is_data(node) else max((len(node.args) + len(node.results)) // 3, 1)


def _movable(function: Graph, group: set[Graph]) -> dict[Apply, int]:
    """The nodes that neither recurse nor jump out, each with the cost of all that is in it."""
    depths: dict[Apply, int] = {}
    owners = {node: node.graph.owner for node in function.walk() if node.graph}
    for node, owner in owners.items():
        depths[node] = depths[owner] + 1 if owner else 0
    costs, reach = Counter[Apply](), dict(depths)
    for node, owner in reversed(owners.items()):
        costs[node] += _cost(node)
        if node.op in (RETURN, DEEPEN) or (node.args and named_graph(node.args[0]) in group):
            reach[node] = -1
        elif node.op in (EXIT, REPEAT):
            reach[node] = depths[node.attr]
        if owner:
            costs[owner] += costs[node]
            reach[owner] = min(reach[owner], reach[node])
    return {node: costs[node] for node in owners if reach[node] == depths[node]}


def _is_landmark(node: Apply) -> bool:
    """Pieces end by preference where an inlined function does, and so outlast edits to others."""
    before = node.prev
    if not (before and before.position and node.position):
        return False
    return before.position.function != node.position.function and source_hash(node) % 3 == 0


def _runs(region: Graph, movable: dict[Apply, int]) -> Iterator[_Run]:
    """Neighbouring nodes that control enters at the first and leaves after the last."""
    run, weight = list[Apply](), 0
    for node in region.body:
        cost = movable.get(node, _LONGEST + 1)
        is_last = node.op.terminates or is_tail_call(node) or node.type is NEVER
        stays = is_last or cost > _LONGEST
        if stays or weight + cost > _LONGEST or (2 * weight > _LONGEST and _is_landmark(node)):
            yield from [run] if weight >= SHORTEST else ()
            run, weight = [], 0
        if not stays:
            run.append(node)
            weight += cost
        elif not node.op.extent:  # the body of a kernel is one formula
            for inner in node.regions:
                yield from _runs(inner, movable)


def _homes(runs: list[_Run]) -> dict[Node, int]:
    """The run that defines each value."""
    home: dict[Node, int] = {}
    for index, run in enumerate(runs):
        for node in (inner for outer in run for inner in subtree(outer)):
            parameters = [parameter for region in node.regions for parameter in region.parameters]
            home.update(dict.fromkeys([node, *node.results, *parameters], index))
    return home


def _is_storable(value: Node) -> bool:
    return type(value.type) in (Scalar, Array) or getattr(value.type, "cls", None) is _PARCEL


def _pack(runs: list[_Run]) -> None:
    """Arrays that are last read by one run share a record, so that none is freed later for it."""
    home, readers = _homes(runs), defaultdict[Node, dict[int, Apply]](dict)
    for index, run in enumerate(runs):
        for outer in run:
            for value in (arg for node in subtree(outer) for arg in node.args):
                if home.get(value, index) != index and _is_storable(value):
                    readers[value].setdefault(index, outer)
    parcels = defaultdict[tuple[int, int | None], list[Node]](list)
    for value, firsts in readers.items():
        parcels[home[value], max(firsts) if is_counted(value.type) else None].append(value)
    added = defaultdict[Apply, list[Apply]](list)
    read = [dict[Node, Node]() for _ in runs]
    for (source, _), values in parcels.items():
        last, fields = runs[source][-1], {str(at): value.type for at, value in enumerate(values)}
        assert last.graph
        parcel = Builder(last.graph, last.next).emit(
            NEW_RECORD, *values, type=Record(_PARCEL, fields)
        )
        runs[source].append(parcel)
        for name, value in zip(fields, values, strict=True):
            for index, first in readers[value].items():
                assert first.graph
                field = Builder(first.graph, first).emit(GET_FIELD, parcel, attr=name)
                read[index][value] = field
                added[first].append(field)
    for run, known in zip(runs, read, strict=True):
        run[:] = [node for outer in run for node in (*added.get(outer, ()), outer)]
        for node in (node for outer in run for node in subtree(outer)):
            node.args = [known.get(arg, arg) for arg in node.args]


def _split(function: Graph, group: set[Graph]) -> None:
    if not (runs := list(_runs(function, _movable(function, group)))):
        return
    _pack(runs)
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
    region, following = run[0].graph, run[-1].next
    piece = Graph(f"{name[:40]}.piece{source_hash(run[0]) % 10**6}")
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
