"""The derivatives of functions, as compiled code makes and calls them."""

from dataclasses import replace
from functools import partial

from letrec.host.reflection import has_cached_properties
from letrec.host.wrappers import Request
from letrec.infer.classes import class_of
from letrec.infer.interface import Caller
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Record, Scalar, Tuple, Type, parts
from letrec.locks import uninterrupted
from letrec.semantics.derivatives.gradients import call_gradient
from letrec.semantics.derivatives.invocations import (
    Invocation,
    attempt,
    choose_arguments,
    outside_try,
    reraise,
)
from letrec.semantics.derivatives.leaves import contents

__all__ = ["call_derivative", "jvp", "make_derivative", "vjp", "vmap"]


def _flag(e: Caller, flag: Node | None, name: str) -> bool:
    return bool(flag and e.literal(flag, f"`{name}`"))


def _request(e: Caller, mode: str, has_aux: Node | None, allow_int: Node | None) -> Request:
    return Request(0, _flag(e, has_aux, "has_aux"), False, mode, _flag(e, allow_int, "allow_int"))


def make_derivative(
    mode: str,
    with_value: bool,
    e: Caller,
    fun: Node,
    argnums: Node | None = None,
    has_aux: Node | None = None,
    holomorphic: Node | None = None,
    allow_int: Node | None = None,
) -> Node:
    """`grad(f)` and its like."""
    chosen = e.literal(argnums, "`argnums`") if argnums else 0
    request = _request(e, mode, has_aux, allow_int)
    try:
        request = replace(request, argnums=chosen, with_value=with_value)
    except TypeError as error:
        e.invalid(TypeError, str(error))
    return e.pack([fun], replace(request, holomorphic=_flag(e, holomorphic, "holomorphic")))


def jvp(
    e: Caller,
    fun: Node,
    primals: Node,
    tangents: Node,
    has_aux: Node | None = None,
    *,
    allow_int: Node | None = None,
) -> Node:
    args, given = map(e.fixed_items, (primals, tangents))
    if args is None or given is None or len(args) != len(given):
        e.invalid(
            TypeError,
            "the primals and tangents of `jvp` must be tuples of one length, not "
            f"{primals.type} and {tangents.type}",
            "write `jvp(f, (x,), (dx,))`",
        )
    request = _request(e, "jvp", has_aux, allow_int)
    return call_derivative(e, request, fun, list(map(e.allocated, [*args, *given])), {})


def vjp(
    e: Caller, fun: Node, *primals: Node, has_aux: Node | None = None, allow_int: Node | None = None
) -> Node:
    request = _request(e, "vjp", has_aux, allow_int)
    return call_derivative(e, request, fun, list(map(e.allocated, primals)), {})


def vmap(e: Caller, fun: Node, in_axes: Node | None = None, out_axes: Node | None = None) -> Node:
    with uninterrupted():
        from letrec.semantics.derivatives.mapping import literal_axes

    inward, outward = (literal_axes(e, axes) if axes else 0 for axes in (in_axes, out_axes))
    return e.pack([fun], Request(0, False, False, "vmap", in_axes=inward, out_axes=outward))


def call_derivative(
    e: Caller, request: Request, function: Node, args: list[Node], keywords: dict[str, Node]
) -> Node:
    call = Invocation(tuple(keywords), request.has_aux)
    operands = [function, *args, *keywords.values()]
    if request.mode == "checkpoint":
        from letrec.semantics.derivatives.replay import call_checkpoint

        return call_checkpoint(e, call, operands)
    if request.mode == "vmap":
        with uninterrupted():
            from letrec.semantics.derivatives.mapping import call_mapped
        return call_mapped(e, request, function, args, keywords)
    tangents: dict[int, Node | None]
    if request.mode == "jvp":
        count = len(args) // 2
        operands, tangents = operands[: count + 1], dict(enumerate(args[count:]))
    elif request.mode == "vjp":
        tangents = dict.fromkeys(range(len(args)))
    else:
        count = len(operands) - 1 if request.mode == "borrowing_vjp" else len(args)
        tangents = dict.fromkeys(i % count for i in request.indices if -count <= i < count)
    varied = Tuple(operands[position + 1].type for position in tangents)
    e.require_identity(varied)  # what a function captures is no part of the argument
    catches, carries = False, []
    if not all(isinstance(type_, Scalar | Array) for type_ in varied.items):
        from letrec.semantics.derivatives.arguments.plans import add_plans, carries_state

        e.program.last_steps[add_plans] = None
        catches = carries_state(e.program)
    if _needs_review(e, varied):
        from letrec.semantics.derivatives.arguments.prepared import Prepared

        prepared = Prepared(e, request, call, operands, tangents)
        call, operands, carries = prepared.call, prepared.operands, prepared.carries
    run = partial(_call, e, request, call, operands, tangents)
    if not (catches or carries):
        return run()
    outcome = attempt(e, run)
    with outside_try(e):
        for carry in carries:
            carry()
    return reraise(e, outcome)


def _needs_review(e: Caller, varied: Type) -> bool:
    """Whether these arguments may hold an int or a cached property."""
    for leaf in (leaf for type_ in contents(e, varied) for leaf in parts(type_)):
        if isinstance(leaf, Scalar | Array) and leaf.dtype.kind in "iu":
            return True
        if (
            isinstance(leaf, Record)
            and e.field_names(leaf)
            and has_cached_properties(class_of(leaf))
        ):
            return True
    return False


def _call(
    e: Caller,
    request: Request,
    call: Invocation,
    operands: list[Node],
    tangents: dict[int, Node | None],
) -> Node:
    function, *args = operands[: len(operands) - len(call.keywords)]
    match request.mode:
        case "grad":
            indices = choose_arguments(e, request.indices, args)
            return call_gradient(e, request, call, operands, indices)
        case "jvp":
            from letrec.semantics.derivatives.tangents import call_jvp

            return call_jvp(e, call, function, args, list(filter(None, tangents.values())))
        case "vjp" | "borrowing_vjp":
            with uninterrupted():
                from letrec.semantics.derivatives.pullbacks import call_vjp
            if request.mode == "vjp":
                return call_vjp(e, call, operands)
            return call_vjp(e, call, operands, request.indices, borrows=True)
        case "sparse_jacobian" | "sparse_hessian":
            with uninterrupted():
                from letrec.semantics.derivatives.sparse import call_sparse

            indices = choose_arguments(e, request.indices, args)
            return call_sparse(e, request, call, operands, indices)
    from letrec.semantics.derivatives.jacobians import call_jacobian

    return call_jacobian(e, request, call, operands, choose_arguments(e, request.indices, args))
