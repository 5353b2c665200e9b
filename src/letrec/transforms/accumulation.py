"""Turning `return k + f(...)` on integers into a jump that carries the sum so far.

A deep chain of returns is mispredicted at every step, and a jump has none. The depth that the calls
would have had is still counted, so runaway recursion ends as before. This is done only where it
leaves no other recursive call.
"""

from collections.abc import Sequence
from dataclasses import field
from functools import partial, reduce

from letrec.analysis.call_graph import CallGraph
from letrec.analysis.effects import Effects, is_read, place_read
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.control import CALL, EXIT, RETURN, callee, is_tail_call
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import nodes_in
from letrec.ir.types import INT
from letrec.primitives.depth import DEEPEN, SURFACE
from letrec.primitives.failure import CHECK
from letrec.primitives.scalar import ADD, ADD_OVERFLOWS, EQUAL, INVERT, SIGN
from letrec.transforms.rewriter import Simplifier

_PARTS_OF_A_CHECK = ADD_OVERFLOWS, INVERT, CHECK


@dataclass
class _Site:
    """What happens between a call and the `return` of its result with the `addends` added."""

    addends: list[Node] = field(default_factory=list)
    checks: list[Apply] = field(default_factory=list)
    steps: dict[Apply, list[Node]] = field(default_factory=dict)
    """The nodes that work out the addends, with their operands. They can run before the call."""


def accumulate_sums(simplifier: Simplifier, group: list[Graph]) -> None:
    """The functions are a recursive group, of which none is a root."""
    if any(function.result_type is not INT for function in group):
        return
    effects = Effects(simplifier.manager)
    inner = [n for n in nodes_in(group) if n.op is CALL and callee(n) in group]
    sites = {call: _site(call, effects) for call in inner if not is_tail_call(call)}
    if sites and all(sites.values()):
        with simplifier.step("accumulate_sums", group[0]):
            _rewrite(simplifier.manager, group, {c: site for c, site in sites.items() if site})


def _site(call: Apply, effects: Effects) -> _Site | None:
    site, total, tests, passed = _Site(), call, set[Node](), dict[Node, Node]()
    sums, node = {total}, call.next
    while node:
        args = [passed.get(arg, arg) for arg in node.args]
        if node.op is RETURN:
            return site if args == [total] and 0 < len(site.addends) == len(site.checks) else None
        if node.op is EXIT:
            passed.update(zip(node.attr.results, args, strict=True))
            node = node.attr
        elif sums.isdisjoint(args) and tests.isdisjoint(args):
            if not _may_run_sooner(node, effects):
                return None
            site.steps[node] = args
        elif node.op is ADD and total in args and not sums.issuperset(args):
            site.addends += [arg for arg in args if arg is not total]
            sums.add(total := node)
        elif node.op is _PARTS_OF_A_CHECK[len(tests) % 3] and (total in args or args[0] in tests):
            tests.add(node)
            site.checks += [node] * (node.op is CHECK)
        else:
            return None
        node = node.next
    return None


def _may_run_sooner(node: Apply, effects: Effects) -> bool:
    if is_read(node):
        return place_read(node.op, node.attr, node.args) not in effects.written
    return node.op.effect is Effect.NONE and node.op.meaning is not None


def _rewrite(manager: Manager, group: list[Graph], sites: dict[Apply, _Site]) -> None:
    """A partial sum may overflow though the whole does not, so it wraps and counts its carries."""
    model, calls = next(iter(sites.values())).checks[0], CallGraph(manager)
    for call in (call for function in group for call in calls.calls(function)):
        if manager.function_of(call) not in group:
            manager.set_operands(call, [*call.args, *[constant(0)] * 3])
    for function in group:
        names = "total", "carries", "depth"
        *given, depth = (manager.add_parameter(function, INT, name) for name in names)
        sum_: list[Node] = [*given]
        for node in filter(manager.__contains__, list(function.walk())):
            builder = manager.builder(node)
            if site := sites.get(node):
                known: dict[Node, Node] = {}
                for step, args in site.steps.items():
                    args = [known.get(arg, arg) for arg in args]
                    known[step] = builder.emit(step.op, *args, attr=step.attr, type=step.type)
                more = reduce(partial(_add, builder), (known.get(a, a) for a in site.addends), sum_)
                builder.emit(DEEPEN, deeper := builder.apply(ADD, depth, 1))
                builder.ret(builder.emit(CALL, *node.args, *more, deeper, type=INT))
                while node.next:
                    manager.remove(node.next)
                manager.remove(node)
            elif node.op is CALL and callee(node) in group:
                manager.set_operands(node, [*node.args, *sum_, depth])
            elif node.op is RETURN and not _passes_on(node, group):
                builder.emit(SURFACE, depth)
                builder.position = model.position
                total, carries = _add(builder, sum_, node.args[0])
                builder.emit(CHECK, builder.apply(EQUAL, carries, 0), attr=model.attr)
                manager.set_edge(node, 0, total)


def _passes_on(end: Apply, group: list[Graph]) -> bool:
    return end.prev is not None and is_tail_call(end.prev) and callee(end.prev) in group


def _add(builder: Builder, sum_: Sequence[Node], addend: Node) -> list[Node]:
    total, carries = sum_

    def carry() -> list[Node]:
        return [builder.emit(ADD, carries, builder.emit(SIGN, addend))]

    counted = builder.branch(builder.emit(ADD_OVERFLOWS, total, addend), carry, lambda: [carries])
    return [builder.emit(ADD, total, addend), *counted]
