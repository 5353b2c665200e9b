"""Calls and structured control flow.

Every region ends in a terminator. `exit` and `repeat` name the structured node that they leave or
restart, which may lie several levels out, so `break` and an early `return` copy no code.
"""

from collections.abc import Iterator, Sequence

from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive, Role, Roles, require
from letrec.ir.traversal import named_graph
from letrec.ir.types import ANY, EXCEPTION, NONE, Scalar, Type, same_representation


def fits(found: Type, wanted: Type) -> bool:
    """Whether a value may flow where `wanted` is expected. Untyped IR fits everything."""
    return ANY in (found, wanted) or same_representation(found, wanted)


def require_flow(node: Apply, values: Sequence[Node], targets: Sequence[Node]) -> None:
    """Raise `IRError` unless `values` can be bound to `targets`."""
    matches = len(values) == len(targets) and all(
        fits(value.type, target.type) for value, target in zip(values, targets, strict=True)
    )
    if not matches:
        require(False, node, f"values of types {[target.type for target in targets]}")


def callee(node: Apply) -> Graph | None:
    """The graph that the first operand names, if it is a constant."""
    return named_graph(node.args[0])


def returned_by(value: Apply) -> Apply | None:
    """The `return` that a node's value goes straight to, if need be through exits."""
    passed: Node = value
    step = value.next
    while step and step.op is EXIT and passed in step.args:
        passed, step = step.attr.results[step.args.index(passed)], step.attr.next
    return step if step and step.op is RETURN and step.args[0] is passed else None


def is_tail_call(node: Apply) -> bool:
    """Whether it is a call that the next node returns. The simplifier puts tail calls so."""
    return node.op is CALL and node.next is not None and returned_by(node) is node.next


def outside_loops(region: Graph) -> Iterator[Apply]:
    """The nodes of a region, at any depth, but for those inside its loops."""
    for node in region.body:
        yield node
        for inner in () if node.op is LOOP else node.regions:
            yield from outside_loops(inner)


def holds_strips(node: Apply) -> bool:
    """Whether it is a loop that only goes between vector code and a `REMAINDER`."""
    inside = outside_loops(node.regions[0]) if node.op is LOOP and node.attr is None else ()
    return any(each.attr is REMAINDER for each in inside)


def _call(node: Apply) -> Type:
    graph = callee(node)
    if graph is None:
        return node.type
    require_flow(node, node.args[1:], graph.parameters)
    return graph.result_type


def _if(node: Apply) -> Type:
    (test,) = node.args
    is_bool = isinstance(test.type, Scalar) and test.type.dtype.kind == "b"
    require(is_bool or test.type is ANY, node, "a bool")
    require(len(node.regions) == 2, node, "two regions")
    return NONE


def _one_region(node: Apply) -> Type:
    require(len(node.regions) == 1, node, "one region")
    require_flow(node, node.args, node.regions[0].parameters)
    return NONE


def _exit(node: Apply) -> Type:
    require_flow(node, node.args, node.attr.results)
    return NONE


def _repeat(node: Apply) -> Type:
    require(node.attr.op is LOOP, node, "a loop to restart")
    require_flow(node, node.args, node.attr.regions[0].parameters)
    return NONE


def _return(node: Apply) -> Type:
    require(len(node.args) == 1, node, "one value")
    return NONE


def _raise(node: Apply) -> Type:
    require(len(node.args) == 1 and fits(node.args[0].type, EXCEPTION), node, "an exception")
    return NONE


_PASSED_ON = Roles(Role.KEPT, ...)

CALL = Primitive("call", _call, effect=~Effect.NONE)
"""`call(function, *args)`. Its real effect is the callee's, which the effect analysis finds."""
IF = Primitive("if", _if, roles=Roles(Role.VALUE))
"""`if(test) {then} {else}`."""
SELDOM = "seldom"
"""As the attribute of an `if`: its test hardly ever holds."""
BLOCK = Primitive("block", _one_region, roles=_PASSED_ON)
"""`block(*values) {body}`: a label to exit to. The body's parameters take the values."""
LOOP = Primitive("loop", _one_region, roles=_PASSED_ON)
"""`loop(*initial) {body}`: the body's parameters are the variables that go round."""
BRIEF = "brief"
"""As the attribute of a loop: it makes a few trips at most, so Ctrl-C can wait for it."""
REMAINDER = "remainder"
"""As the attribute of a loop: it makes the trips that vector code ahead of it has left."""
EXIT = Primitive("exit", _exit, terminates=True, roles=_PASSED_ON)
"""`exit[node](*values)` leaves `node`, which then has these results."""
REPEAT = Primitive("repeat", _repeat, terminates=True, roles=_PASSED_ON)
"""`repeat[loop](*values)` starts the next iteration."""
RETURN = Primitive("return", _return, terminates=True, roles=_PASSED_ON)
"""`return(value)` leaves the function, from any depth."""
RAISE = Primitive("raise", _raise, effect=Effect.RAISE, terminates=True)
"""`raise(exception)` ends the whole compiled call. Inference turns what is caught into exits."""
UNREACHABLE = Primitive("unreachable", lambda node: NONE, terminates=True)
"""Follows a node that never finishes."""
