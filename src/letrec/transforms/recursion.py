"""Inlining within recursive groups, so that a recursion makes fewer calls.

It comes last, since the copies would only give differentiation and batching more to do.
"""

from itertools import islice

from letrec.analysis.call_graph import CallGraph, call_groups, is_recursive
from letrec.analysis.repetition import is_in_loop
from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import Cloner, copy_function, inline
from letrec.ir.control import CALL, EXIT, IF, RETURN, UNREACHABLE, callee, is_tail_call
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Body, Graph, Node
from letrec.ir.traversal import subtree, visible
from letrec.ir.types import NONE
from letrec.transforms.accumulation import accumulate_sums
from letrec.transforms.inlining import is_small, weight
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.simplify import RULES

_MOST_AHEAD, _MOST_IN_BASE_CASE = 12, 8
"""The nodes before the branch of a base case, and in it, that each caller gets a copy of."""
_MOST_UNROLLED = 200
"""The weight of a function, times its calls of itself, up to which two levels share a frame."""


def inline_recursions(entry: Graph) -> None:
    if not any(map(is_recursive, call_groups(entry))):
        return
    calls = CallGraph(Manager(entry))
    manager, simplifier = calls.manager, Simplifier(calls.manager, RULES, validate=False)
    for group in calls.recursive_groups():
        if entry not in group:
            accumulate_sums(simplifier, group)
        forks = [call for f in group for call in _calls(f, group) if not is_tail_call(call)]
        if len(forks) > len(group) or any(map(is_in_loop, forks)):
            with simplifier.step("split_base_case", group[0]):
                group = [*group, *filter(None, (_split(manager, f) for f in group))]
        # Those that come to call themselves are left to break the cycles.
        for function in filter(manager.__contains__, group):
            if not calls.is_self_recursive(function) and is_small(function):
                with simplifier.step("inline_in_cycle", function):
                    for caller in filter(manager.__contains__, group):
                        for call in _calls(caller, [function]):
                            inline(manager, call)
        for function in filter(manager.__contains__, group):
            with simplifier.step("unroll_recursion", function):
                _unroll(manager, function)


def _calls(caller: Graph, functions: list[Graph]) -> list[Apply]:
    return [node for node in caller.walk() if node.op is CALL and callee(node) in functions]


def _unroll(manager: Manager, function: Graph) -> None:
    own = _calls(function, [function])
    fits = len(own) > 1 and weight(function) * len(own) <= _MOST_UNROLLED
    if fits and not any(map(is_tail_call, own)):
        manager.add_graph(twin := copy_function(function))
        for call in own:
            manager.set_edge(call, 0, twin.constant())
            inline(manager, call)
        manager.remove_roots([twin])


def _split(manager: Manager, function: Graph) -> Graph | None:
    """Moves all but a short base case into a new function, and gives that.

    What is left is small enough to inline, and in a binary recursion it is half of the calls.
    """
    branch = next(
        (n for n in islice(function.body, _MOST_AHEAD) if n.regions or n.op is CALL), None
    )
    if not branch or branch.op is not IF or not branch.next:
        return None
    after = [node for node in function.body if node.order > branch.order]
    for outcome, (base, other) in enumerate((branch.regions, branch.regions[::-1])):
        *steps, last = base.body
        steps += after if last.op is EXIT else [last]
        is_plain = not any(node.regions or node.op is CALL for node in steps)
        if is_plain and len(steps) <= _MOST_IN_BASE_CASE and steps[-1].op is RETURN:
            rest, given = _outlined(function, [branch, *after], bool(outcome))
            for node in reversed(other.body):
                manager.remove(node)
            call = Apply(CALL, [rest.constant(), *given], type=rest.result_type)
            manager.insert(call, other)
            manager.insert(Apply(RETURN, [call], type=NONE), other)
            return rest
    return None


def _outlined(function: Graph, nodes: list[Apply], outcome: bool) -> tuple[Graph, list[Node]]:
    """A function of the nodes from a branch on, given its outcome, and the values that it needs."""
    rest, cloner, branch = Graph(function.name, function.position), Cloner(), nodes[0]
    rest.result_type = function.result_type
    cloner.values[branch.args[0]] = constant(outcome)
    taken = [*branch.regions[not outcome].walk(), *(s for n in nodes[1:] for s in subtree(n))]
    used = dict.fromkeys(arg for node in taken for arg in node.args if arg not in cloner.values)
    given = [value for value in used if value.graph and visible(value, branch)]
    cloner.values.update((value, rest.add_parameter(value.type, value.name)) for value in given)
    cloner.copy_nodes(nodes, rest)
    untaken = next(iter(rest.body)).regions[outcome]
    untaken.body = Body(untaken)
    Builder(untaken).emit(UNREACHABLE)
    return rest, given
