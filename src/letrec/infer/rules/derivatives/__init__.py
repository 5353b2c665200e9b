"""The derivatives of functions, as compiled code makes and calls them."""

from letrec.infer.calls import Caller
from letrec.infer.rules.derivatives import custom
from letrec.infer.rules.derivatives.gradients import call_gradient
from letrec.infer.rules.derivatives.invocations import Invocation, choose_arguments
from letrec.infer.rules.derivatives.jacobians import call_jacobian
from letrec.infer.rules.derivatives.pullbacks import call_vjp
from letrec.infer.rules.derivatives.replays import call_checkpoint
from letrec.infer.rules.derivatives.tangents import call_jvp
from letrec.ir.nodes import Node
from letrec.wrappers import Request

__all__ = ["call_derivative", "custom", "jvp", "make_derivative", "vjp"]


def _flag(e: Caller, has_aux: Node | None) -> bool:
    return bool(has_aux and e.literal(has_aux, "`has_aux`"))


def make_derivative(
    mode: str,
    with_value: bool,
    e: Caller,
    f: Node,
    argnums: Node | None = None,
    has_aux: Node | None = None,
) -> Node:
    """`grad(f)` and its like."""
    chosen = e.literal(argnums, "`argnums`") if argnums else 0
    try:
        request = Request(chosen, _flag(e, has_aux), with_value, mode)
    except TypeError as error:
        e.invalid(TypeError, str(error))
    return e.pack([f], request)


def jvp(e: Caller, fun: Node, primals: Node, tangents: Node, has_aux: Node | None = None) -> Node:
    return call_jvp(e, Invocation((), _flag(e, has_aux)), fun, primals, tangents)


def vjp(e: Caller, fun: Node, *primals: Node, has_aux: Node | None = None) -> Node:
    return call_vjp(e, Invocation((), _flag(e, has_aux)), [fun, *map(e.allocated, primals)])


def call_derivative(
    e: Caller, request: Request, function: Node, args: list[Node], keywords: dict[str, Node]
) -> Node:
    call = Invocation(tuple(keywords), request.has_aux)
    operands = [function, *args, *keywords.values()]
    match request.mode:
        case "jvp":
            half = len(args) // 2
            return call_jvp(e, call, function, e.pack(args[:half]), e.pack(args[half:]))
        case "vjp":
            return call_vjp(e, call, operands)
        case "borrowing_vjp":
            return call_vjp(e, call, operands, request.indices, borrows=True)
        case "checkpoint":
            return call_checkpoint(e, call, operands)
    indices = choose_arguments(e, request.indices, args)
    write = call_gradient if request.mode == "grad" else call_jacobian
    return write(e, request, call, operands, indices)
