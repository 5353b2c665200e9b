"""What becomes of code that cannot be compiled: it is folded away, left as a stop, or refused.

A problem ends its path, so the rest of the program is typed as if that path were never taken.
"""

from collections.abc import Hashable, Iterator, Sequence
from types import FunctionType
from typing import Any

from letrec.errors import CompileError
from letrec.host.failures import Stop
from letrec.infer.program import Problem, Program, Specialization, flag_of
from letrec.ir.control import CALL, EXIT, IF, RAISE, UNREACHABLE
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter, Result
from letrec.ir.primitive import Effect
from letrec.ir.traversal import named_graph
from letrec.ir.types import BOOL, STR
from letrec.primitives.failure import NEW_EXCEPTION
from letrec.primitives.heap import GET_FIELD


def _stop_at(node: Apply) -> Stop | None:
    make = node.attr.make if node.op is NEW_EXCEPTION else None
    return make if isinstance(make, Stop) else None


def problems_in(reached: Sequence[Specialization]) -> list[Problem]:
    return [end for each in reached for end in each.dead_ends if isinstance(end, Problem)]


def stops_in(reached: Sequence[Specialization]) -> list[Stop]:
    nodes = (node for each in reached if each.dead_ends for node in each.graph.walk())
    return list(dict.fromkeys(filter(None, map(_stop_at, nodes))))


def refusal(reached: Sequence[Specialization]) -> CompileError | None:
    """The error of a program that can only end at a problem. The entry is the last."""
    if not reached[-1].never_returns or any(each.raises for each in reached):
        return None
    found = _last_problem(reached[-1])
    return found and found[0].error(found[1])


def failed_sources(reached: Sequence[Specialization]) -> dict[FunctionType, str]:
    """The functions behind a gate that never get past a problem of their own, with that."""
    return {
        each.gate.target: found[1].message
        for each in reached
        if each.gate and not (each.caller and each.caller.gate) and each.never_returns
        if (found := _last_problem(each)) and found[0].gate and not found[1].forgivable
    }


def _last_problem(start: Specialization) -> tuple[Specialization, Problem] | None:
    """What is written last is what the other paths lead to, or go round."""
    todo = [(start, end) for end in start.dead_ends]
    seen = set()
    while todo:
        owner, end = todo.pop()
        if isinstance(end, Problem):
            return owner, end
        if end not in seen:
            seen.add(end)
            todo += ((end, inner) for inner in end.dead_ends)
    return None


def guarding_flags(
    program: Program, reached: Sequence[Specialization], args: Sequence[Any]
) -> set[Hashable]:
    """The parameters and outside names to fold, if that would decide a test ahead of a stop.

    They are bools, and strings that the program spells out. Other values are data, and would
    compile again whenever they changed. Callees come first in `reached`.
    """
    bindings = {name: binding for binding, name in program.externals.items()}
    stopping: dict[Graph | None, Specialization] = {}
    flags: set[Hashable] = set()
    has_constant = False
    for each in reached:
        sites, passed = list[Apply](), list[Node]()
        for node in each.graph.walk():
            callees = [stopping[g] for g in map(named_graph, node.args) if g in stopping]
            sites += [node] if callees or _stop_at(node) else []
            for callee in callees:
                # A derivative has the arguments of its function, with other operands around them.
                given = enumerate(node.args[2:])
                wanted = (x for i, x in given if flag_of(callee.body, i) in flags)
                passed += wanted if node.op is CALL else node.args
        if sites:
            stopping[each.graph] = each
        has_constant |= any(isinstance(x, Constant) and x.type is STR for x in passed)
        for source in _sources([*passed, *_tests_before(sites)]):
            if isinstance(source, Parameter) and source in (own := each.graph.parameters[1:]):
                index = own.index(source)
                is_outside = each is reached[-1] and type(args[index]) is bool
                if is_outside or (source.type in (BOOL, STR) and each is not reached[-1]):
                    flags.add(flag_of(each.body, index))
                    has_constant |= is_outside
            elif (
                isinstance(source, Apply)
                and source.op is GET_FIELD
                and source.args[0] is each.graph.parameters[0]
                and source.type is BOOL
                and bindings[source.attr] not in program.assigned
            ):
                flags.add(bindings[source.attr])
                has_constant = True
    return flags if has_constant else set()


def _tests_before(sites: Sequence[Apply]) -> Iterator[Node]:
    """The tests that decide whether control gets to these nodes."""
    seen: set[Apply] = set()
    for site in sites:
        node: Apply | None = site
        while node and node.graph and node not in seen:
            seen.add(node)
            if earlier := node.prev:
                yield from _tests_in(earlier) if _can_leave(earlier) else ()
            elif (owner := node.graph.owner) and owner.op is IF:
                yield owner.args[0]
            node = earlier or node.graph.owner


def _within(node: Apply) -> list[Apply]:
    return [node, *(inner for region in node.regions for inner in region.walk())]


def _tests_in(node: Apply) -> list[Node]:
    return [inner.args[0] for inner in _within(node) if inner.op is IF]


def _can_leave(node: Apply) -> bool:
    """Whether a structured node may jump past what follows it."""
    inside = set(_within(node))
    ends = (end for end in inside if end.op.terminates and end.op not in (RAISE, UNREACHABLE))
    return any(end.attr not in inside for end in ends)


def _sources(values: Sequence[Node]) -> set[Node]:
    """These values, and all that they are computed from without touching memory."""
    todo, seen = list(values), set[Node]()
    while todo:
        if (value := todo.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value, Result):
            exits = (end for end in _within(value.source) if end.op is EXIT)
            todo += _tests_in(value.source)
            todo += (arg for end in exits if end.attr is value.source for arg in end.args)
        elif isinstance(value, Apply) and value.op.effect is Effect.NONE:
            todo += value.args
    return seen
