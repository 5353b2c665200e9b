"""Recursions across lanes. The lanes that go deeper make one call, with a mask for the others."""

from letrec.analysis.repetition import is_in_loop
from letrec.ir.control import CALL, callee
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.traversal import definitions
from letrec.ir.types import NONE, Scalar
from letrec.primitives.scalar import Elementwise

RECURSION = Primitive("recursion", lambda node: NONE)
"""`recursion(*values) {body}`: in a trip, a `block` for a function that calls itself."""
RECUR = Primitive("recur", lambda node: NONE, effect=Effect.RAISE)
"""`recur[recursion](*values)` is that call, and has the same results."""

_LEAST_STEPS = 12


def only_self_call(function: Graph) -> Apply | None:
    """The call by which a function forms a chain, if it has enough work on floats to repay masks.

    Lanes that fork would seldom be at one place together.
    """
    nodes = list(function.walk())
    calls = [node for node in nodes if node.op is CALL and callee(node) is function]
    steps = [node for node in nodes if isinstance(node.op, Elementwise)]
    work = sum(isinstance(node.type, Scalar) and node.type.is_float for node in steps)
    is_chain = len(calls) == 1 and not is_in_loop(calls[0])
    return calls[0] if is_chain and work >= _LEAST_STEPS else None


def close_over(function: Graph) -> list[Node]:
    """Gives a parameter to each value that a function reads from outside, and lists those."""
    own, passed = set(definitions(function)), dict[Node, Node]()
    for node in function.walk():
        for index, arg in enumerate(node.args):
            if not (arg in own or isinstance(arg, Constant)):
                if arg not in passed:
                    passed[arg] = function.add_parameter(arg.type, arg.name)
                node.args[index] = passed[arg]
    for node in function.walk():
        if node.op is CALL and callee(node) is function:
            node.args += passed.values()
    return list(passed)
