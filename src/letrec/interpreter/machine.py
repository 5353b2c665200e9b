"""The reference interpreter: runs typed IR on a stack of its own, with NumPy for the primitives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT, RETURN
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import IRError

MAX_DEPTH = 2_000_000
"""Calls in progress at which recursion counts as runaway. Tail calls do not add to it."""


def run(function: Graph, args: Sequence[Any]) -> Any:
    """The result of a closed function on values in the interpreter's form."""
    with np.errstate(all="ignore"):
        return _run(function, args)


def _run(function: Graph, args: Sequence[Any]) -> Any:
    callers: list[tuple[Apply, dict[Node, Any]]] = []
    frame: dict[Node, Any] = dict(zip(function.parameters, args, strict=True))
    node = function.body.first
    while node:
        op = node.op
        values = [arg.value if type(arg) is Constant else frame[arg] for arg in node.args]
        if op.meaning:
            frame[node] = result = op.meaning(node, *values)
            if node.results:
                frame.update(zip(node.results, result, strict=True))
            node = node.next
        elif op is IF:
            node = node.regions[0 if values[0] else 1].body.first
        elif op is EXIT:
            frame.update(zip(node.attr.results, values, strict=True))
            node = node.attr.next
        elif op is LOOP or op is BLOCK or op is REPEAT:
            (region,) = (node.attr if op is REPEAT else node).regions
            frame.update(zip(region.parameters, values, strict=True))
            node = region.body.first
        elif op is CALL:
            if not (node.next and node.next.op is RETURN and node.next.args[0] is node):
                callers.append((node, frame))
                if len(callers) > MAX_DEPTH:
                    raise RecursionError("maximum recursion depth exceeded")
            frame = dict(zip(values[0].parameters, values[1:], strict=True))
            node = values[0].body.first
        elif op is RETURN:
            if not callers:
                return values[0]
            node, frame = callers.pop()
            frame[node] = values[0]
            node = node.next
        elif op is RAISE:
            raise values[0].exception()
        else:
            raise IRError(f"the interpreter reached {op.name}, which it cannot run")
    raise IRError("a body has no terminator")
