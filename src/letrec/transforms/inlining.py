"""Which calls to inline, and the constants that reach a function through all its calls."""

from itertools import islice

from letrec.analysis.call_graph import CallGraph
from letrec.ir.cloning import inline
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.nodes import Constant, Graph
from letrec.primitives.array import MATMUL, MATMUL_ADD
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.transforms.rewriter import Simplifier, sole_value, static_value

_SMALL = 80
# A loop costs LLVM far more than its few nodes suggest.
_WEIGHTS = {KERNEL: 15, UPDATE: 15, LOOP: 25, MATMUL: 10, MATMUL_ADD: 10, CALL: 4}


def weight(function: Graph) -> int:
    """What a copy of it costs, counted no further than any limit could be."""
    return sum(_WEIGHTS.get(node.op, 1) for node in islice(function.walk(), 2 * _SMALL))


def is_small(function: Graph) -> bool:
    return weight(function) <= _SMALL


def inline_small_callees(simplifier: Simplifier, function: Graph) -> None:
    """Callees are simplified first, so they are measured with their own callees inside them."""
    manager = simplifier.manager
    small = {f for f in manager.graphs_used(function) if not manager.recursive(f) and is_small(f)}
    with simplifier.step("inline_small_callees", function):
        for node in list(function.walk()) if small else ():
            if node.op is CALL and callee(node) in small:
                inline(manager, node)


def inline_single_calls(simplifier: Simplifier) -> None:
    """Callers go first: in a chain of calls, each body is then copied only once."""
    manager, calls = simplifier.manager, CallGraph(simplifier.manager)
    for function in calls.topological_order():
        if function not in manager or calls.reference_count(function) != 1:
            continue
        if calls.only_called(function):
            (call,), (caller,) = calls.calls(function), calls.callers(function)
            with simplifier.step("inline_single_calls", caller):
                inline(manager, call)


def propagate_arguments(simplifier: Simplifier, function: Graph) -> None:
    """A parameter is a constant if every call gives that constant, or passes the parameter on."""
    graph = CallGraph(simplifier.manager)
    calls = graph.calls(function) if graph.only_called(function) else []
    with simplifier.step("propagate_arguments", function):
        for index, parameter in enumerate(function.parameters, 1):
            given = [call.args[index] for call in calls if call.args[index] is not parameter]
            value = static_value(parameter) or sole_value(given)
            if isinstance(value, Constant):
                simplifier.replace(parameter, value)
