"""The reference interpreter: runs IR on a stack of its own, with NumPy for the primitives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any

from letrec.dataclass import dataclass
from letrec.host.error_state import quietly
from letrec.interpreter.closures import Captures, Closure
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT, RETURN, returned_by
from letrec.ir.nodes import Apply, Constant, Graph
from letrec.ir.primitive import IRError, Primitive
from letrec.primitives.depth import most_calls
from letrec.settings import TOO_DEEP

Watcher = Callable[[Apply, list[Any], int], object]
"""Sees a node before it runs, with its operands and the number of calls that wait for it."""


@dataclass(frozen=True)
class Machine:
    """How to run. Closures need `captures`, and `meanings` stand in for the primitives' own."""

    captures: Captures | None = None
    meanings: Mapping[Primitive, Callable[..., Any]] = field(default_factory=dict)
    watcher: Watcher | None = None

    def run(self, function: Graph, args: Sequence[Any]) -> Any:
        """The result of a closed function on values in the interpreter's form."""
        with quietly():
            return self._run(function, args)

    def _run(self, function: Graph, args: Sequence[Any]) -> Any:
        closures = self.captures.operands if self.captures else {}
        meanings, watcher = self.meanings, self.watcher
        max_depth = most_calls()
        callers: list[tuple[Apply, dict[Any, Any]]] = []
        frame: dict[Any, Any] = dict(zip(function.parameters, args, strict=True))
        node = function.body.first
        while node:
            op = node.op
            values = [arg.value if type(arg) is Constant else frame[arg] for arg in node.args]
            if closures and node in closures:
                for index, recipe in closures[node]:
                    values[index] = recipe.make(frame)
            if watcher:
                watcher(node, values, len(callers))
            if op.meaning:
                meaning = meanings.get(op, op.meaning) if meanings else op.meaning
                frame[node] = result = meaning(node, *values)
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
            elif op is CALL and callable(values[0]):
                frame[node] = values[0](*values[1:])
                node = node.next
            elif op is CALL:
                if not returned_by(node):
                    callers.append((node, frame))
                    if len(callers) > max_depth:
                        raise RecursionError(TOO_DEEP)
                callee, frame = (
                    (values[0], {}) if isinstance(values[0], Graph) else self._open(values[0])
                )
                frame.update(zip(callee.parameters, values[1:], strict=True))
                node = callee.body.first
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

    def _open(self, closure: object) -> tuple[Graph, dict[Any, Any]]:
        """The function of a closure, and a frame that holds its environment."""
        if not isinstance(closure, Closure):
            raise TypeError(f"a {type(closure).__name__} is called, and is not a function")
        if not (self.captures and closure.function in self.captures.functions):
            raise ValueError(f"{closure!r} belongs to another module")
        group = closure.group
        return closure.function, {**group.captured, group.functions: group}


run = Machine().run
"""Runs IR that has no closures, such as all that inference writes."""
