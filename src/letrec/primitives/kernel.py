"""Kernels: one loop nest that maps a scalar formula over arrays and sends its values to sinks.

Elementwise operations, reductions, slice assignment and the accumulation of gradients are all
kernels, so one fusion rule, one derivative and one vectoriser serve them all.

    kernel[Kernel(rank, sinks)](*extents, *inputs, *targets) {body}

The body has one scalar parameter for each input, reads nothing outside itself, holds only
`Elementwise` nodes, and ends in `produce` with one value for each sink. An input is a scalar or an
array. Arrays, inputs and targets alike, broadcast against the extents by NumPy's rule, so adding
into a target with a short axis sums over that axis.

At each point every input is read before the sinks run, in order. A target may be the very view
that an input is, and targets that add may overlap each other. Nothing else overlaps a target.
A kernel without points touches nothing, so its arrays may have any extents.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import NULL, Apply, Constant, Node
from letrec.ir.primitive import ACCUMULATED, Effect, Primitive, Role, Roles, require
from letrec.ir.types import NONE, Array, Scalar, Type
from letrec.primitives.array import add_in_place, require_ints
from letrec.primitives.scalar import ADD, MAXIMUM, Elementwise


@dataclass(frozen=True)
class Fresh:
    """The values become a result: a new array in C order."""


@dataclass(frozen=True)
class Reduce:
    """The values are combined by `ADD`, `MAXIMUM` or `MINIMUM` into a result.

    It is a new array with extent one on `axes`, or a scalar if `axes` is None.
    """

    op: Elementwise
    axes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Into:
    """The values are stored in the next target, or added to it. A `NULL` target is skipped."""

    add: bool = False


Sink = Fresh | Reduce | Into


@dataclass(frozen=True)
class Kernel:
    """The attribute of a kernel node. The rank is at least one."""

    rank: int
    sinks: tuple[Sink, ...]

    @property
    def target_count(self) -> int:
        return sum(isinstance(sink, Into) for sink in self.sinks)

    def split(self, operands: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The extents, inputs and targets among a kernel's operands."""
        end = len(operands) - self.target_count
        return list(operands[: self.rank]), list(operands[self.rank : end]), list(operands[end:])


def element_type(type_: Type) -> Scalar:
    """The type at which a kernel's body sees an operand."""
    assert isinstance(type_, Array | Scalar) and type_.dtype.kind != "c"
    return Scalar(type_.dtype)


def neutral(op: Primitive, dtype: np.dtype[Any]) -> float:
    """The value that changes nothing in a reduction."""
    if op is ADD:
        return 0
    if dtype.kind in "fb":
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return low if op is MAXIMUM else high


def _result_type(sink: Sink, value: Node, rank: int) -> Type:
    element = element_type(value.type)
    return element if isinstance(sink, Reduce) and sink.axes is None else Array(element.dtype, rank)


def emit_kernel(
    builder: Builder,
    extents: Sequence[Node],
    inputs: Sequence[Node],
    sinks: Sequence[Sink],
    body: Callable[..., Sequence[Node]],
    targets: Sequence[Node] = (),
) -> list[Node]:
    """Add a kernel and give its results. `body(*elements)` builds one value for each sink."""
    op = UPDATE if targets else KERNEL
    kernel = Kernel(len(extents), tuple(sinks))
    node = builder.emit(op, *extents, *inputs, *targets, attr=kernel, type=NONE)
    region = node.add_region()
    with builder.inside(region):
        values = body(*(region.add_parameter(element_type(value.type)) for value in inputs))
        builder.emit(PRODUCE, *values)
    for sink, value in zip(sinks, values, strict=True):
        if not isinstance(sink, Into):
            node.add_result(_result_type(sink, value, kernel.rank))
    return list(node.results)


def outputs_of(kernel: Apply) -> list[Node]:
    """For each sink of a kernel, the target that it writes or the result that it makes."""
    targets, results = iter(kernel.attr.split(kernel.args)[2]), iter(kernel.results)
    return [next(targets if isinstance(sink, Into) else results) for sink in kernel.attr.sinks]


def readings(kernel: Apply) -> list[tuple[Node, Node]]:
    """Each input of a kernel, with the parameter of the body that stands for its elements."""
    return list(zip(kernel.attr.split(kernel.args)[1], kernel.regions[0].parameters, strict=True))


def productions(kernel: Apply) -> list[tuple[Sink, Node, Node]]:
    """Each sink of a kernel, with the value that the body gives it and its output."""
    produce = kernel.regions[0].terminator
    assert produce
    return list(zip(kernel.attr.sinks, produce.args, outputs_of(kernel), strict=True))


def inline_body(builder: Builder, kernel: Apply, inputs: Sequence[Node]) -> list[Node]:
    """Add a copy of a kernel's body on these scalars, and give the values that it produces."""
    (body,) = kernel.regions
    known = dict[Node, Node](zip(body.parameters, inputs, strict=True))
    *steps, produce = body.body
    for step in steps:
        args = [known.get(arg, arg) for arg in step.args]
        known[step] = builder.emit(step.op, *args, attr=step.attr, type=step.type)
    return [known.get(arg, arg) for arg in produce.args]


def _typing(node: Apply) -> Type:
    kernel, (body,) = node.attr, node.regions
    extents, inputs, targets = kernel.split(node.args)
    require_ints(node, extents, max(kernel.rank, 1))
    require(bool(targets) == (node.op is UPDATE), node, "targets exactly if it is an update")
    ranks = [value.type.rank for value in inputs + targets if isinstance(value.type, Array)]
    require(all(rank <= kernel.rank for rank in ranks), node, "no array of a higher rank")
    seen = [element_type(parameter.type) for parameter in body.parameters]
    require(seen == [element_type(value.type) for value in inputs], node, "a parameter per input")
    *steps, last = body.body
    require(all(isinstance(step.op, Elementwise) for step in steps), node, "a scalar body")
    closed = all(arg.graph in (body, None) for step in body.body for arg in step.args)
    require(closed and last.op is PRODUCE, node, "a closed body that produces")
    require(len(last.args) == len(kernel.sinks), node, "a value for each sink")
    pairs = list(zip(kernel.sinks, last.args, strict=True))
    stored = [element_type(value.type) for sink, value in pairs if isinstance(sink, Into)]
    require(stored == [element_type(target.type) for target in targets], node, "fitting targets")
    made = [_result_type(s, value, kernel.rank) for s, value in pairs if not isinstance(s, Into)]
    require(made == [result.type for result in node.results], node, f"results {made}")
    return NONE


def _sums(values: Any, axes: tuple[int, ...]) -> Any:
    """The axes stay, at extent one. NumPy sums pairwise only along memory, so they go there."""
    moved = np.moveaxis(values, axes, range(-len(axes), 0)).copy()
    last = tuple(range(-len(axes), 0))
    return np.expand_dims(moved.sum(last, values.dtype), axes)


def _reduce(sink: Reduce, values: Any) -> Any:
    if sink.op is ADD:
        return values.sum(dtype=values.dtype) if sink.axes is None else _sums(values, sink.axes)
    extreme, start = np.max if sink.op is MAXIMUM else np.min, neutral(sink.op, values.dtype)
    return extreme(values, sink.axes, keepdims=sink.axes is not None, initial=start)


def _write(sink: Into, target: Any, values: Any) -> None:
    if not sink.add:
        target[...] = values
        return
    padded = (1,) * (values.ndim - target.ndim) + target.shape
    short = tuple(axis for axis, extent in enumerate(padded) if extent != values.shape[axis])
    add_in_place(target, _sums(values, short).reshape(target.shape))


def _run(node: Apply, *operands: Any) -> list[Any]:
    """Runs the body once, on whole arrays."""
    extents, inputs, targets = node.attr.split(operands)
    if not node.results and all(target is NULL for target in targets):
        return []
    if 0 in extents:
        inputs, targets = [NULL] * len(inputs), [NULL] * len(targets)
    (body,) = node.regions
    known: dict[Node, Any] = {
        parameter: parameter.type.dtype.type(0) if value is NULL else value  # type: ignore[attr-defined]
        for parameter, value in zip(body.parameters, inputs, strict=True)
    }
    for step in body.body:
        values = [arg.value if isinstance(arg, Constant) else known[arg] for arg in step.args]
        if step.op.meaning:
            known[step] = step.op.meaning(step, *values)
    # Copies, because a value may be an input that an earlier sink overwrites.
    outputs = [np.array(np.broadcast_to(value, extents), order="C") for value in values]
    results = []
    for sink, output in zip(node.attr.sinks, outputs, strict=True):
        if isinstance(sink, Into):
            if (target := targets.pop(0)) is not NULL:
                _write(sink, target, output)
        else:
            results.append(_reduce(sink, output) if isinstance(sink, Reduce) else output)
    return results


class _KernelRoles(Roles):
    def of(self, node: Apply) -> tuple[Role, ...]:
        kernel = node.attr
        targets = [ACCUMULATED if s.add else Role.WRITTEN for s in kernel.sinks if type(s) is Into]
        inputs = len(node.args) - kernel.rank - len(targets)
        return *[Role.EXTENT] * kernel.rank, *[Role.READ] * inputs, *targets


def _extent(node: Apply, value: Node, axis: int) -> Node:
    sinks = [sink for sink in node.attr.sinks if not isinstance(sink, Into)]
    sink = next(s for s, result in zip(sinks, node.results, strict=True) if result is value)
    is_reduced = isinstance(sink, Reduce) and axis in (sink.axes or ())
    return constant(1) if is_reduced else node.args[axis]


KERNEL = Primitive(
    "kernel",
    _typing,
    _run,
    Effect.READ | Effect.ALLOCATE,
    roles=_KernelRoles(Role.EXTENT, Role.READ),
    extent=_extent,
)
"""A kernel without targets. A `NULL` input reads as zeros."""
UPDATE = Primitive(
    "kernel.update",
    _typing,
    _run,
    Effect.READ | Effect.ALLOCATE | Effect.WRITE,
    roles=_KernelRoles(Role.EXTENT, Role.READ, ACCUMULATED),
    extent=_extent,
)
"""A kernel with targets."""
PRODUCE = Primitive("produce", lambda node: NONE, terminates=True, roles=Roles(Role.VALUE, ...))
