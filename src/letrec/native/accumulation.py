"""Turning `return k + f(...)` on integers into a jump that carries the sum so far.

A deep chain of returns is mispredicted at every step, and a jump has none. The depth that the calls
would have had is still counted, so runaway recursion ends as before. This is done only where it
leaves no other recursive call.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from letrec.ir.builder import Builder, constant
from letrec.ir.components import strongly_connected
from letrec.ir.control import CALL, EXIT, IF, RETURN, callee, is_tail_call
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.rewrite import Rewriter
from letrec.ir.traversal import functions, mentioned
from letrec.ir.types import INT, NONE
from letrec.primitives.failure import CHECK
from letrec.primitives.scalar import ADD, ADD_OVERFLOWS, EQUAL, INVERT, SIGN
from letrec.transforms.control_rules import never_left

DEEPEN = Primitive("deepen", lambda node: NONE, lambda node, frames: None, Effect.RAISE)
"""`deepen(frames)` raises `RecursionError` unless the stack has room for so many more calls."""
SURFACE = Primitive("surface", lambda node: NONE, lambda node, frames: None, Effect.RAISE)
"""`surface(frames)` stands for their returns, and like them gives Ctrl-C a chance."""


@dataclass(frozen=True)
class _Site:
    """A call whose result, with `addend` added, is returned. `check` tests that sum."""

    addend: Node
    check: Apply


def accumulate_sums(entry: Graph) -> None:
    for group in strongly_connected([entry], mentioned):
        if entry in group or any(function.result_type is not INT for function in group):
            continue
        inner = [n for f in group for n in f.walk() if n.op is CALL and callee(n) in group]
        sites = {call: _site(call) for call in inner if not is_tail_call(call)}
        if sites and all(sites.values()):
            _rewrite(entry, group, {call: site for call, site in sites.items() if site})


def _site(call: Apply) -> _Site | None:
    value: Node = call
    node = call.next
    while node and node.op is EXIT and node.attr.op is IF and node.args == [value]:
        value, node = node.attr.results[0], node.attr.next
    steps = []
    for op in (ADD_OVERFLOWS, INVERT, CHECK, ADD, RETURN):
        if not (node and node.op is op):
            return None
        steps.append(node)
        node = node.next
    overflows, fits, check, total, end = steps
    others = [arg for arg in total.args if arg is not value]
    linked = (overflows.args, fits.args, check.args, end.args) == (
        total.args,
        [overflows],
        [fits],
        [total],
    )
    return _Site(others[0], check) if linked and len(others) == 1 else None


def _rewrite(entry: Graph, group: list[Graph], sites: dict[Apply, _Site]) -> None:
    """A partial sum may overflow though the whole does not, so it wraps and counts its carries."""
    model = next(iter(sites.values())).check
    for caller in functions(entry):
        for node in caller.walk() if caller not in group else ():
            if node.op is CALL and callee(node) in group:
                node.args += [constant(0)] * 3
    for function in group:
        *sum_, depth = (function.add_parameter(INT, name) for name in ("total", "carries", "depth"))
        for node in list(function.walk()):
            if not node.graph:
                continue
            builder = Builder(node.graph, node, node.position)
            if node in sites:
                deeper = builder.apply(ADD, depth, 1)
                node.args += [*_add(builder, sum_, sites[node].addend), deeper]
                builder.emit(DEEPEN, deeper)
                while node.next:
                    node.graph.body.remove(node.next)
                Builder(node.graph, position=node.position).ret(node)
            elif node.op is CALL and callee(node) in group:
                node.args += [*sum_, depth]
            elif node.op is RETURN and not _passes_on(node, group):
                builder.emit(SURFACE, depth)
                builder.position = model.position
                total, carries = _add(builder, sum_, node.args[0])
                builder.emit(CHECK, builder.apply(EQUAL, carries, 0), attr=model.attr)
                node.args = [total]
    Rewriter(Manager(entry), [never_left], validate=False).run(*group)


def _passes_on(end: Apply, group: list[Graph]) -> bool:
    return end.prev is not None and is_tail_call(end.prev) and callee(end.prev) in group


def _add(builder: Builder, sum_: Sequence[Node], addend: Node) -> list[Node]:
    total, carries = sum_

    def carry() -> list[Node]:
        return [builder.emit(ADD, carries, builder.emit(SIGN, addend))]

    counted = builder.branch(builder.emit(ADD_OVERFLOWS, total, addend), carry, lambda: [carries])
    return [builder.emit(ADD, total, addend), *counted]
