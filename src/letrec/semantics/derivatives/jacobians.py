"""Jacobians: a replay for each block of columns or rows, or else a reverse sweep for each row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import le

import numpy as np

from letrec.dataclass import dataclass
from letrec.host.wrappers import Request
from letrec.infer.interface import Caller, Wrapper
from letrec.ir.builder import constant
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import NEVER, Array, Heap, Scalar, Tuple, Type, parts
from letrec.library import derivatives as library
from letrec.primitives.array import PART
from letrec.primitives.derivative import BLOCK_SIZE, FEW, JVP, BlockSize, Directions
from letrec.primitives.foreign import FOREIGN, draws
from letrec.primitives.scalar import SELECT
from letrec.semantics.derivatives.gradients import call_gradient, gradients
from letrec.semantics.derivatives.invocations import (
    Differentiated,
    Invocation,
    may_meet_ties,
    outside_try,
    watch,
)
from letrec.semantics.derivatives.leaves import (
    contents,
    float_kinds,
    holds_float,
    promoted,
    require_complex,
)
from letrec.semantics.derivatives.replay import record
from letrec.semantics.derivatives.tangents import push_forward
from letrec.semantics.derivatives.tapes import sweep_forward
from letrec.semantics.trees import map_numbers


@dataclass(frozen=True)
class _Weighted(Wrapper):
    """The sum of the floats that `call` gives, with the weights in the first argument."""

    call: Wrapper
    name = "weighted"

    def write(self, e: Caller, args: list[Node]) -> Node:
        value, _ = e.unpack(self.call.write(e, args[1:]))
        return e.pack([e.call(library.weighted, promoted(e, value), args[0]), constant(None)])


@dataclass(frozen=True)
class _OfVector(Wrapper):
    """`call` from its first argument, which has the floats of those at `places`, to a vector."""

    call: Wrapper
    places: tuple[int, ...]
    name = "of_vector"

    def write(self, e: Caller, args: list[Node]) -> Node:
        vector, *args = args
        varied = e.call(library.remade, e.pack(args[place] for place in self.places), vector)
        for place, value in zip(self.places, e.unpack(varied), strict=True):
            args[place] = e.coerce(value, e.lattice.join(args[place].type, value.type))
        return as_vector(e, promoted(e, e.unpack(self.call.write(e, args))[0]))


@dataclass(frozen=True)
class _Columns(Differentiated):
    call: _OfVector
    name = "columns"

    def write(self, e: Caller, args: list[Node]) -> Node:
        return e.pack([e.pack([self.call.write(e, args)]), constant(None)])


@dataclass(frozen=True)
class _Rows(Wrapper):
    """The pullback of `call`, by the cotangent in its first argument."""

    call: Wrapper
    places: tuple[int, ...]
    name = "rows"

    def write(self, e: Caller, args: list[Node]) -> Node:
        found = gradients(e, _Weighted(self.call), args, [place + 1 for place in self.places])[1]
        return e.pack([e.pack([e.call(library.ravel, found)]), constant(None)])


def as_vector(e: Caller, value: Node) -> Node:
    """Its floats, without a copy of what is such a vector already."""
    return value if value.type is Array(np.float64, 1) else e.call(library.ravel, value)


def is_number(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.is_float


def call_jacobian(
    e: Caller, request: Request, call: Invocation, args: list[Node], indices: Sequence[int]
) -> Node:
    if request.mode == "hessian":
        args = [e.pack(args[:1], replace(request, mode="jacrev", allow_int=True)), *args[1:]]
    is_reverse = request.mode == "jacrev"
    varied = e.pack(args[index] for index in indices)
    inputs = varied if isinstance(request.argnums, tuple) else args[indices[0]]
    if request.holomorphic:
        require_complex(e, inputs, "the argument")
    elif complex in float_kinds(e, inputs.type):
        e.unsupported(
            "a Jacobian by a complex argument is not supported",
            "pass its real and imaginary parts, or `holomorphic=True`",
        )
    # With one row or one column, nothing has to run twice.
    if is_reverse:
        result = e.specialize(call, args)[0].graph.result_type
        if isinstance(result, Tuple) and is_number(result.items[0]):
            return call_gradient(e, request, call, args, indices)
    if not is_reverse and is_number(inputs.type):
        pair, jacobian = push_forward(e, call, args, {indices[0]: constant(1.0)})
        require_floats(e, e.unpack(pair)[0])
    else:
        pair, jacobian = _by_replays(e, call, args, indices, inputs, is_reverse)
    if request.holomorphic:
        require_complex(e, e.unpack(pair)[0], "the result")
    watch(e, jacobian)
    return e.pack([jacobian, e.unpack(pair)[1]]) if request.has_aux else jacobian


def require_floats(e: Caller, value: Node) -> None:
    if not holds_float(e, value.type) and NEVER not in contents(e, value.type):
        e.invalid(TypeError, f"a Jacobian needs a result with floats, and {value.type} has none")


def _is_plain(e: Caller, varied: Type) -> bool:
    """Whether arguments can be made anew from their floats, as a model with links cannot."""
    found = [part for type_ in contents(e, varied) for part in parts(type_)]
    return all(part.cls in (list, tuple, dict) for part in found if isinstance(part, Heap))


def _goes_row_by_row(function: Graph) -> bool:
    """No block of cotangents gets through LAPACK or a complex array, so one tape serves best."""

    def is_lapack(node: Apply) -> bool:
        is_foreign = node.op is FOREIGN and not draws(node)
        return is_foreign and any(isinstance(x.type, Array) and x.type.rank > 1 for x in node.args)

    return any(node.op is PART or is_lapack(node) for node in nodes_in(functions(function)))


def _by_blocks(e: Caller, body: Wrapper, vector: Node, kept: list[Node], lines: Node) -> None:
    """Fills in the derivative by each float of a vector."""
    callee, operands = e.specialize(body, [vector, *kept])
    type_ = NEVER if callee.graph.result_type is NEVER else Array(np.float64, 2)
    attr = Directions([1])  # after the hidden globals
    attr.is_linear, attr.size = isinstance(body, _Rows), BlockSize()

    def block(start: Node) -> None:
        found = e.emit(JVP, *operands, start, attr=attr, type=type_)
        e.call(library.set_lines, lines, start, found)

    # Where the count is small and known, the loop folds away before the size is chosen.
    count, most = e.call(len, lines), e.emit(BLOCK_SIZE, attr=attr.size)
    size = e.emit(SELECT, e.call(le, count, FEW), constant(FEW), most)
    e.iterate(e.call(range, constant(0), count, size), block)


def _by_replays(
    e: Caller,
    call: Invocation,
    args: list[Node],
    indices: Sequence[int],
    inputs: Node,
    is_reverse: bool,
) -> tuple[Node, Node]:
    swept = None
    if is_reverse and _goes_row_by_row(e.specialize(call, args)[0].graph):
        swept = sweep_forward(e, call, args, indices, lasting=False)
    pair, replay, kept = swept.recorded if swept else record(e, call, args, indices, lasting=False)
    value = promoted(e, e.unpack(pair)[0])
    require_floats(e, value)
    places = tuple(index + 2 for index in indices)
    varied = e.pack(kept[place] for place in places)

    def column(index: Node) -> Node:
        basis = e.unpack(e.call(library.basis, varied, index))
        return push_forward(e, replay, kept, dict(zip(places, basis, strict=True)))[1]

    def row(index: Node) -> Node:
        assert swept
        basis = e.call(library.basis, swept.value, index)
        return swept.pull.read(e, swept.tape, swept.pull.leaves(e, swept.value, basis))

    def one_by_one(line: Callable[[Node], Node]) -> None:
        e.iterate(
            e.call(range, e.call(len, lines)),
            lambda index: e.call(library.set_line, lines, index, line(index)),
        )

    with outside_try(e):
        sizes = [e.call(library.count_floats, tree) for tree in (value, inputs)]
        lines = e.call(np.empty, e.pack(sizes if is_reverse else sizes[::-1]))
        if swept:
            one_by_one(row)
        elif is_reverse:
            _by_blocks(e, _Rows(replay, places), e.call(np.zeros, sizes[0]), kept, lines)
        elif _is_plain(e, varied.type) and not may_meet_ties(e, e.specialize(replay, kept)[0]):
            columns = _Columns(_OfVector(replay, places))
            _by_blocks(e, columns, e.call(library.ravel, varied), kept, lines)
        else:
            one_by_one(column)
        value, inputs = (
            e.call(map_numbers, library.as_leaf, v) if complex in float_kinds(e, v.type) else v
            for v in (value, inputs)
        )
        return pair, e.call(library.blocks, lines, value, inputs, is_reverse)
