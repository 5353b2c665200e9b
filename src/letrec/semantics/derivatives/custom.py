"""Calls of functions that have rules of their own, and `stop_gradient`.

A rule is only written where a derivative may need it: see `Specialization.order`.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import Parameter
from types import FunctionType
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.frontend.functions import is_library
from letrec.frontend.ops import Function
from letrec.host import custom
from letrec.host.bindings import Binding
from letrec.host.trees import map_tree
from letrec.host.wrappers import Transparent
from letrec.infer.functions import is_users_function
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.infer.starred import apply_named, require_counted, unpack_keywords
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, NONE, UNBOUND, Array, Scalar, Tuple, Type
from letrec.library import custom_rules
from letrec.library import derivatives as library
from letrec.library.registry import takes_unions
from letrec.primitives.array import Like
from letrec.primitives.derivative import CUSTOM_JVP, CUSTOM_VJP, CustomCall
from letrec.primitives.kernel import Fresh, emit_kernel
from letrec.primitives.scalar import STOP_GRADIENT
from letrec.semantics.derivatives.invocations import (
    CHECKPOINTED,
    attempt,
    is_raised,
    outside_try,
    reraise,
    without_exceptions,
)
from letrec.semantics.derivatives.leaves import (
    BUNDLE,
    Layout,
    bundle,
    leaf_types,
    leaves_like,
    leaves_of,
    require_open,
    require_tree,
    with_layout,
    with_leaves,
)
from letrec.semantics.elements import extents, in_order


@dataclass(frozen=True)
class _Call:
    """One kind of call.

    Its operands are a tuple of the function and its rules, the arguments at the positions `fixed`,
    and the others. The rules are a jvp rule, a forward and a backward rule, or those and then that.
    """

    name: str
    fixed: tuple[int, ...]
    types: tuple[Type, ...]
    """Part of the identity, so that a recursive call is never served by wider wrappers."""
    leaves: tuple[Type, ...]

    @property
    def has_vjp(self) -> bool:
        return len(self._functions) > 2

    @property
    def has_jvp(self) -> bool:
        return len(self._functions) != 3

    @property
    def _functions(self) -> tuple[Type, ...]:
        assert isinstance(self.types[0], Tuple)
        return self.types[0].items

    def split(self, e: Caller, operands: list[Node]) -> tuple[list[Node], list[Node], list[Node]]:
        count = len(self.fixed) + 1
        return e.unpack(operands[0]), operands[1:count], operands[count : len(self.types)]

    def arguments(self, fixed: Sequence[Node], varied: Sequence[Node]) -> list[Node]:
        args = list(varied)
        for index, value in zip(self.fixed, fixed, strict=True):
            args.insert(index, value)
        return args


@dataclass(frozen=True)
class _Part(Wrapper):
    """One of the graphs of a call."""

    call: _Call
    layout: Layout

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.call.name}.{type(self).__name__.strip('_').lower()}"

    def declare(self, e: Caller, result: Type) -> None:
        """The graphs must agree on their types, even if one of them always raises."""
        graph = e.specialization.graph
        graph.result_type = e.lattice.join(graph.result_type, result)

    def run(self, e: Caller, function: Node, args: list[Node], extra: str | None) -> list[Node]:
        """The value with its leaves, and the `extra` that a rule gives, or None if it raised."""

        def call() -> Node:
            result = e.apply(function, args, ())
            return e.split(result, check_pair) if extra else bundle(e, result, constant(None))

        def check_pair(result: Node) -> Node:
            pair = e.fixed_items(result)
            if pair is None or len(pair) != 2:
                e.unsupported(
                    f"the rule of `{self.call.name}` must return a pair of the result and its "
                    f"{extra}, not {result.type}"
                )
            return bundle(e, pair[0], bundle(e, pair[1]))

        outcome = attempt(e, call) if e.handler else call()
        pair = e.split(outcome, lambda m: bundle(e, m, constant(None)) if is_raised(m.type) else m)
        value, rest = e.unpack(pair)
        value, e.handler = self.layout.fit(e, value), None
        require_open(e, value, f"the result of `{self.call.name}`")
        return [bundle(e, value, *leaves_of(e, value)), rest]


class _Primal(_Part):
    def write(self, e: Caller, args: list[Node]) -> Node:
        self.declare(e, self.layout.output)
        (function, *_), fixed, varied = self.call.split(e, args)
        return self.run(e, function, self.call.arguments(fixed, varied), None)[0]


class _Jvp(_Part):
    def inner_order(self, order: float) -> float:
        """Where reverse mode transposes the rule, it still has use for a `custom_vjp` in it."""
        return math.ceil(order) - 1 if self.call.has_vjp else math.floor(order) - 0.5

    def write(self, e: Caller, args: list[Node]) -> Node:
        self.declare(e, Tuple([self.layout.output, Tuple(self.layout.leaves)], BUNDLE))
        (*_, jvp), fixed, varied = self.call.split(e, args)
        with outside_try(e):
            tangents = with_leaves(e, e.pack(varied), args[len(self.call.types) :])
        output, rest = self.run(e, jvp, [*fixed, e.pack(varied), tangents], "tangent")
        tangent = e.split(rest, lambda m: m if m.type is NONE else e.unpack(m)[0])
        what = f"the tangent from the rule of `{self.call.name}`"
        return bundle(e, output, e.pack(leaves_like(e, e.unpack(output)[0], tangent, what)))


class _Pullback(_Part):
    def inner_order(self, order: float) -> float:
        return math.ceil(order) - 1


class _Forward(_Pullback):
    def write(self, e: Caller, args: list[Node]) -> Node:
        self.declare(e, Tuple([self.layout.output, NEVER], BUNDLE))
        (_, forward, *_), fixed, varied = self.call.split(e, args)
        output, rest = self.run(e, forward, self.call.arguments(fixed, varied), "residuals")
        return bundle(e, output, bundle(e, rest, e.unpack(output)[0], e.pack(varied)))


class _Backward(_Pullback):
    def write(self, e: Caller, args: list[Node]) -> Node:
        self.declare(e, Tuple(self.call.leaves))
        (_, _, backward, *_), fixed, _ = self.call.split(e, args)
        residual, *leaves = args[len(fixed) + 1 :]
        rest, value, varied = e.unpack(residual)

        def pull_back(rest: Node) -> Node:
            if rest.type is NONE:
                return rest
            cotangent = without_exceptions(e, with_leaves(e, value, leaves))
            return e.apply(backward, [*fixed, e.unpack(rest)[0], cotangent], ())

        what = f"the cotangent from the backward rule of `{self.call.name}`"
        return e.pack(leaves_like(e, varied, e.split(rest, pull_back), what))


def _innermost(target: Any) -> Any:
    while isinstance(target, Transparent):
        target = target.function
    return target


def _source(e: Caller, function: Node) -> Function | None:
    e.require_identity(function.type)
    kind, target = getattr(function.type, "kind", None), _innermost(e.known(function))
    if isinstance(target, FunctionType) and (is_library(target) or is_users_function(target)):
        return e.program.function(target)
    return kind if isinstance(kind, Function) else None


def _by_position(
    e: Caller, source: Function | None, args: list[Node], keywords: dict[str, Node]
) -> list[Node]:
    """The rules are called by position, with the defaults filled in."""
    parameters = source.signature.parameters.values() if source else ()
    if source and all(p.kind <= Parameter.POSITIONAL_OR_KEYWORD for p in parameters):
        return [value for value in e.bind(source, args, keywords) if value.type is not UNBOUND]
    if keywords:
        e.invalid(TypeError, "a function with a rule of its own takes its arguments by position")
    return args


def call_custom(
    e: Caller,
    form: custom.RuleForm,
    function: Node,
    rules: Callable[[], Node],
    args: list[Node],
    keywords: dict[str, Node],
) -> Node:
    """`rules()` gives the tuple of the rules, or None if there are none yet."""
    specialization = e.specialization

    def is_plain() -> bool:
        return specialization.order < (1 if form.is_jvp else 0.5)

    if is_plain():
        specialization.assumptions.append(is_plain)
        return apply_named(e, function, [*args, *keywords.values()], keywords)

    require_counted(e, args, keywords, "a function with a rule of its own")
    source = _source(e, function)
    name = source.name if source else str(function.type)
    args = _by_position(e, source, args, keywords)
    if not all(0 <= index < len(args) for index in form.fixed):
        e.invalid(
            TypeError, f"nondiff_argnums is {form.fixed}, but `{name}` got {len(args)} arguments"
        )
    fixed = [_stopped(e, args[i]) if _is_float(args[i]) else args[i] for i in form.fixed]
    varied = e.pack(arg for index, arg in enumerate(args) if index not in form.fixed)
    require_open(e, varied, f"an argument of `{name}`", "name it in `nondiff_argnums`")
    require_tree(e, varied)

    def with_rules(rules: Node) -> Node:
        if rules.type is NONE:
            define = "defjvp" if form.is_jvp else "defvjp"
            e.invalid(AttributeError, f"`{name}` has no rule yet: call its `{define}` first")
        operands = [e.pack([function, *e.unpack(rules)]), *fixed, *e.unpack(varied)]
        types = tuple(e.lattice.canonical(operand.type) for operand in operands)
        call = _Call(name, form.fixed, types, leaf_types(e, varied.type))
        with outside_try(e):
            leaves = leaves_of(e, varied)
        # The hidden globals are a fixed operand too.
        attr = CustomCall(name, len(form.fixed) + 2, len(leaves), **_declared(e, function))
        return _emit(e, call, attr, operands, leaves)

    return e.split(rules(), with_rules)


def _declared(e: Caller, function: Node) -> dict[str, Any]:
    target = _innermost(e.known(function))
    marks = vars(target) if isinstance(target, FunctionType) and is_library(target) else {}
    return {name: name in marks for name in ("is_total", "is_by_columns")}


def _emit(e: Caller, call: _Call, attr: CustomCall, args: list[Node], leaves: list[Node]) -> Node:
    def specialize(layout: Layout) -> tuple[Layout, list[Node]]:
        _, (primal, *operands) = e.specialize(_Primal(call, layout), args)
        if Layout.of(e, layout.cell) != layout:
            return layout, []
        graphs = []
        if call.has_vjp:
            graphs.append(e.specialize(_Forward(call, layout), args)[0].graph)
            pair = e.lattice.canonical(graphs[0].result_type)
            assert isinstance(pair, Tuple)
            given = [*args[: len(call.fixed) + 1], *map(null, [pair.items[1], *layout.leaves])]
            with outside_try(e):
                graphs.append(e.specialize(_Backward(call, layout), given)[0].graph)
        if call.has_jvp:
            graphs.append(e.specialize(_Jvp(call, layout), [*args, *leaves])[0].graph)
        return layout, [primal, *(graph.constant() for graph in graphs), *operands]

    layout, operands = with_layout(e, (call, e.handler is None), specialize)
    op, type_ = CUSTOM_VJP if call.has_vjp else CUSTOM_JVP, layout.output
    value, *results = e.unpack(e.emit(op, *operands, *leaves, attr=attr, type=type_))
    with outside_try(e):
        # New arrays, which have the layout of their shadows and which no residual shares.
        results = [e.call(np.array, v) if isinstance(v.type, Array) else v for v in results]
        value = with_leaves(e, value, results)
    return reraise(e, value)


def call_decorated(e: Caller, callee: Node, args: list[Node], keywords: dict[str, Node]) -> Node:
    """A call of a function that was given its rules outside compiled code."""
    target = e.known(callee)
    function = _innermost(target)

    def part(owner: Any, name: str) -> Node:
        if isinstance(function, FunctionType) and is_library(function):
            return e.lift(getattr(owner, name))
        binding = Binding(owner, name)
        e.program.wanted.add(binding)  # a tuple of functions, which need not travel as data
        return e.external(binding, name)

    def own_rules() -> Node:
        if target.form.is_jvp and (partials := part(target, "partials")).type is not NONE:
            return e.pack([e.call(custom_rules.sum_of_partials, callee, partials)])
        return part(target, "rules")

    def both_rules() -> Node:
        vjp, jvp = part(inner, "rules"), own_rules()
        return vjp if vjp.type is NONE else e.split(jvp, partial(_after, e, vjp))

    body = part(target, "function")
    inner = e.known(body)
    if (
        target.form.is_jvp
        and isinstance(inner, custom.custom_vjp)
        and inner.form.fixed == target.form.fixed
    ):
        return call_custom(e, inner.form, part(inner, "function"), both_rules, args, keywords)
    return call_custom(e, target.form, body, own_rules, args, keywords)


def _after(e: Caller, first: Node, second: Node) -> Node:
    return first if second.type is NONE else e.pack([*e.unpack(first), *e.unpack(second)])


@rule(custom_rules.call_custom)
@takes_unions
def _call_local(e: Caller, own: Node, args: Node, keywords: Node) -> Node:
    """A call of a function that was given its rules inside compiled code."""

    def call(form: Node, function: Node) -> Node:
        given, named = e.fixed_items(args), unpack_keywords(e, keywords)
        if given is None:
            e.unsupported("a function with a rule of its own needs a fixed number of arguments")
        return call_custom(
            e, e.known(form), function, lambda: e.call(getattr, own, "rules"), given, named
        )

    return e.split_all([e.call(getattr, own, name) for name in ("form", "function")], call)


_shared_form = cache(custom.RuleForm.of)
"""A static value is known by its identity."""


@rule(custom.custom_jvp, cls=custom_rules.WithJvp)
@rule(custom.custom_vjp, cls=custom_rules.WithVjp)
def _decorate(
    cls: type,
    e: Caller,
    fun: Node,
    nondiff_argnums: Node | None = None,
    nondiff_argnames: Node | None = None,
) -> Node:
    fixed = e.literal(nondiff_argnums, "`nondiff_argnums`") if nondiff_argnums else ()
    if nondiff_argnames and (names := e.literal(nondiff_argnames, "`nondiff_argnames`")):
        if not (source := _source(e, fun)):
            e.unsupported("`nondiff_argnames` needs a plain function", "use `nondiff_argnums`")
        try:
            fixed = (*fixed, *custom.positions_of(names, source.signature.parameters.values()))
        except ValueError as error:
            e.invalid(ValueError, str(error))
    return e.call(cls, fun, constant(_shared_form(cls is custom_rules.WithJvp, fixed)))


@rule(custom.checkpoint)
def _checkpoint(e: Caller, fun: Node, **options: Node) -> Node:
    if unknown := options.keys() - {"prevent_cse", "policy", "static_argnums"}:
        e.invalid(TypeError, f"checkpoint() got an unexpected keyword argument {min(unknown)!r}")
    return e.pack([fun], CHECKPOINTED)


def _is_float(value: Node) -> bool:
    return isinstance(value.type, Scalar) and value.type.is_float


@rule(library.stopped)
def _stopped(e: Caller, leaf: Node) -> Node:
    if _is_float(leaf):
        return e.emit(STOP_GRADIENT, leaf)
    if not (isinstance(leaf.type, Array) and leaf.type.rank) or leaf.type.is_complex:
        return e.call(library.unravel, leaf, _stopped(e, e.call(library.ravel, leaf)))
    shape = extents(e, leaf)
    (copy,) = emit_kernel(e.builder, shape, [leaf], [Fresh()], lambda x: [_stopped(e, x)])
    return in_order(Like.ORIGINALS, e, copy, leaf)


@rule(custom.stop_gradient)
def _stop_gradient(e: Caller, x: Node) -> Node:
    if _is_float(x) or (isinstance(x.type, Array) and x.type.is_float):
        return _stopped(e, x)
    require_open(e, x := e.allocated(x), "the argument of `stop_gradient`")
    require_tree(e, x)
    return e.call(map_tree, library.stopped, x)
