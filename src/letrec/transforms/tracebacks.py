"""The frames of tracebacks, found while compiling so that a call costs nothing for them.

Inlining has noted the calls that it removed. Of those that remain, a failure is given the ones
that every way to it passes through.
"""

from dataclasses import replace

from letrec.errors import Position
from letrec.ir.components import fixed_point
from letrec.ir.control import CALL, callee
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions
from letrec.primitives.failure import CHECK, NEW_EXCEPTION
from letrec.primitives.host import CALL_HOST
from letrec.primitives.parallel import PARALLEL

_Frames = tuple[Position, ...]
_CALLS = CALL, PARALLEL


def note_callers(entry: Graph) -> None:
    """Complete the position of each node that can raise."""
    nodes = {
        function: [n for n in function.walk() if n.op in (*_CALLS, CHECK, NEW_EXCEPTION, CALL_HOST)]
        for function in functions(entry)
    }
    calls: dict[Graph, list[tuple[Graph, _Frames]]] = {function: [] for function in nodes}
    callees: dict[Graph, list[Graph]] = {function: [] for function in nodes}
    for function, found in nodes.items():
        for node in found:
            if node.op in _CALLS and (target := callee(node)):
                calls[target].append((function, _frames(node, target)))
                callees[function].append(target)
    certain: dict[Graph, _Frames] = {entry: ()}

    def update(function: Graph) -> bool:
        ways = [certain[caller] + frames for caller, frames in calls[function] if caller in certain]
        if not ways:
            return False
        before = certain.get(function)
        certain[function] = _shared(ways if before is None else [before, *ways])
        return certain[function] != before

    fixed_point(nodes, update, callees.__getitem__)
    for function, found in nodes.items():
        for node in found:
            if node.op not in _CALLS and node.position:
                callers = certain.get(function, ()) + node.position.callers
                node.position = replace(node.position, callers=callers)
                if node.op is CALL_HOST:
                    node.attr = replace(node.attr, position=node.position)


def _frames(call: Apply, target: Graph) -> _Frames:
    return call.position.as_call_of(target.position).frames if call.position else ()


def _shared(ways: list[_Frames]) -> _Frames:
    lines = set.intersection(*({(frame.file, frame.line) for frame in way} for way in ways))
    return tuple(frame for frame in ways[0] if (frame.file, frame.line) in lines)
