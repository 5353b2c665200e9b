"""The derivatives of functions, as compiled code makes and calls them."""

from letrec.host.wrappers import Request
from letrec.infer.calls import Caller
from letrec.ir.nodes import Node
from letrec.locks import uninterrupted
from letrec.semantics.derivatives.gradients import call_gradient
from letrec.semantics.derivatives.invocations import Invocation, choose_arguments

__all__ = ["call_derivative", "jvp", "make_derivative", "vjp"]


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
    from letrec.semantics.derivatives.tangents import call_jvp

    return call_jvp(e, Invocation((), _flag(e, has_aux)), fun, primals, tangents)


def vjp(e: Caller, fun: Node, *primals: Node, has_aux: Node | None = None) -> Node:
    request = Request(0, _flag(e, has_aux), with_value=False, mode="vjp")
    return call_derivative(e, request, fun, list(map(e.allocated, primals)), {})


def call_derivative(
    e: Caller, request: Request, function: Node, args: list[Node], keywords: dict[str, Node]
) -> Node:
    call = Invocation(tuple(keywords), request.has_aux)
    operands = [function, *args, *keywords.values()]
    match request.mode:
        case "grad":
            indices = choose_arguments(e, request.indices, args)
            return call_gradient(e, request, call, operands, indices)
        case "jvp":
            from letrec.semantics.derivatives.tangents import call_jvp

            half = len(args) // 2
            return call_jvp(e, call, function, e.pack(args[:half]), e.pack(args[half:]))
        case "vjp" | "borrowing_vjp":
            with uninterrupted():
                from letrec.semantics.derivatives.pullbacks import call_vjp
            if request.mode == "vjp":
                return call_vjp(e, call, operands)
            return call_vjp(e, call, operands, request.indices, borrows=True)
        case "checkpoint":
            from letrec.semantics.derivatives.replay import call_checkpoint

            return call_checkpoint(e, call, operands)
    from letrec.semantics.derivatives.jacobians import call_jacobian

    return call_jacobian(e, request, call, operands, choose_arguments(e, request.indices, args))
