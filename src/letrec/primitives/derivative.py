"""Requests for derivatives, rules of the user's own, and the tape that residuals are kept on."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from letrec.dataclass import dataclass
from letrec.host.callouts import Host
from letrec.ir.control import CALL, callee, require_flow
from letrec.ir.nodes import NULL, Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive, Role, Roles, require
from letrec.ir.traversal import named_graph
from letrec.ir.types import BOOL, FLOAT, INT, NEVER, NONE, Array, Heap, Opaque, Tuple, Type
from letrec.primitives.failure import Failure
from letrec.primitives.replay import RECORD, REPLAY, Recording

TAPE = Opaque("tape")
CLAIMS = Opaque("claims")


@dataclass(frozen=True, eq=False)
class Channel:
    """Pairs a `tape.push` with the `tape.pop` that takes its values back."""

    def __repr__(self) -> str:
        return ""


@dataclass(frozen=True, repr=False)
class CustomCall:
    """Says which operands of a call with rules of its own are which.

    After the graphs come the `fixed` operands, which have no derivative, then the other arguments,
    and last the `leaves`: the floats and float arrays that those arguments hold.
    """

    name: str
    fixed: int
    leaves: int
    live: int = 2
    """How many of the fixed operands are never copied: the globals and the rules come first."""
    is_repeated: bool = False
    """As for a `Host`."""
    is_total: bool = False
    is_by_columns: bool = False
    """What the library has declared of the function."""

    def split(self, node: Apply) -> tuple[list[Graph], list[Node], list[Node]]:
        """The graphs, the operands with which to call them, and the leaves."""
        graphs = list(filter(None, map(named_graph, node.args)))
        end = len(node.args) - self.leaves
        return graphs, node.args[len(graphs) : end], node.args[end:]

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False)
class Mark:
    is_set: bool = False


class Probe(tuple[int, ...]):
    """The indices of a `jvp` that refuses and copies nothing. Its tangents may be `NULL`."""


class Sparse(tuple[int, ...]):
    """The indices of a `jvp` whose tangents number the floats from 1 on: see `autodiff/sparse`.

    The function has one leaf, a vector, and a `RECORDING` takes the place of its tangent. A last
    operand has the number of those floats, and of the words and weights to expect.
    """

    varying: Host
    """Tells from a trace and its forms which outputs depend on any input."""


class Directions(tuple[int]):
    """The index of a `jvp` by one vector, along a block of its axes. The last operand is the first.

    The function has one leaf, a vector, and no effects. The result is just the leaf's tangents, as
    the rows of a matrix. If the function `is_linear` in the vector, so are its own values.
    """

    is_linear = is_singly = False
    size: "BlockSize"
    """Each request has its own, so no two are equal."""
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__


class Keeping(tuple[int, ...]):
    """The indices of a `gradient` that stops after its forward sweep, and keeps the tape.

    The function is as for a `jvp`. This gives its result, the arguments as `record` does, and the
    tuple of the kept tape, a result that nobody else has, and the journal.
    """

    pullback: object
    """The attribute of each `pull` that may read that tape."""
    recording: Recording
    is_read_once = False
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__


FEW = 16
"""Directions that every block has room for. As many suit the registers."""


@dataclass(eq=False, repr=False)
class BlockSize:
    """Differentiation lowers it to what every use of the request can carry."""

    most: int = 1 << 30

    def __repr__(self) -> str:
        return ""


BLOCK_SIZE = Primitive("block_size", lambda node: INT, roles=Roles())
"""`block_size[size]()`: the most rows that a `jvp` by `Directions` of that size gives."""


RECORDING = Tuple([Array(np.int32, 1), *[Array(np.float64, 1)] * 2])
"""The trace of a run, the forms of its statements, and its weights."""


def _function(node: Apply) -> Graph:
    function = callee(node)
    require(function, node, "a graph")
    assert function
    return function


def _gradient(node: Apply) -> Type:
    function = _function(node)
    require_flow(node, node.args[1:], function.parameters)
    if (result := function.result_type) is NEVER:
        return NEVER
    require(isinstance(result, Tuple), node, "a graph giving a pair")
    if isinstance(node.attr, Keeping):
        return node.type
    return Tuple([result, Tuple(function.parameters[i].type for i in node.attr)])


def _jvp(node: Apply) -> Type:
    function = _function(node)
    varied = [function.parameters[index] for index in node.attr]
    if isinstance(node.attr, Directions):
        require_flow(node, node.args[1:-1], function.parameters)
        return NEVER if function.result_type is NEVER else Array(np.float64, 2)
    is_sparse = isinstance(node.attr, Sparse)
    require_flow(node, node.args[1 : -1 if is_sparse else None], [*function.parameters, *varied])
    if (result := function.result_type) is NEVER:
        return NEVER
    require(isinstance(result, Tuple), node, "a graph giving a pair")
    assert isinstance(result, Tuple)
    return Tuple([result, RECORDING if is_sparse else result.items[0]])


def _custom(node: Apply) -> Type:
    (primal, *rules), operands, _ = node.attr.split(node)
    counts = {FROZEN: (0,), CUSTOM_JVP: (1,), CUSTOM_VJP: (2, 3)}
    require(len(rules) in counts[node.op], node, "its rules")
    require_flow(node, operands, primal.parameters)
    return primal.result_type  # type: ignore[no-any-return]


def _on_tape(node: Apply) -> Type:
    require(node.args[0].type is TAPE and isinstance(node.attr, Channel), node, "a tape")
    return NONE


def _claim(node: Apply) -> Type:
    claims, value = (arg.type for arg in node.args)
    require(claims is CLAIMS and isinstance(value, Array | Heap), node, "an array or heap object")
    return NONE


def _run_claim(node: Apply, claims: list[tuple[int, int, bool]], value: Any) -> None:
    if not isinstance(value, np.ndarray):
        if value is not NULL:
            claims.append((id(value), id(value) + 1, node.attr))
    elif value.size:
        claims.append((*byte_bounds(value), node.attr))


def _run_exclusive(node: Apply, claims: list[tuple[int, int, bool]]) -> np.bool_:
    any_end = written_end = 0
    for start, end, written in sorted(claims):
        if start < (any_end if written else written_end):
            return np.False_
        any_end = max(any_end, end)
        written_end = max(written_end, end) if written else written_end
    return np.True_


GRADIENT = Primitive("gradient", _gradient, effect=~Effect.NONE)
"""`gradient[indices](function, *args)` gives `((value, aux), gradients)`.

The function returns `(value, aux)`, where the value is a scalar or a union of scalars. There is
one gradient for each index, with the type of that argument. Differentiation expands this node.
"""

JVP = Primitive("jvp", _jvp, effect=~Effect.NONE)
"""`jvp[indices](function, *args, *tangents)` gives `((leaves, aux), tangents of the leaves)`.

The function returns `(leaves, aux)`, where the leaves are a tuple of floats and float arrays. There
is one tangent for each index, with the type and the structure of that argument. It shares nothing
with any other value, and its arrays are in C order.
"""

CUSTOM_JVP = Primitive("custom_jvp", _custom, effect=~Effect.NONE)
"""`custom_jvp[custom](primal, rule, *operands, *leaves)` is `primal(*operands)`.

That gives `(value, *leaves of the value)`, and derivatives pass only from leaves to leaves, which
the program must not write. `rule(*operands, *tangents)` gives the pair of the same result and the
tangents of its leaves.
"""
CUSTOM_VJP = Primitive("custom_vjp", _custom, effect=~Effect.NONE)
"""`custom_vjp[custom](primal, forward, backward, *operands, *leaves)` is like `custom_jvp`.

`forward(*operands)` gives the pair of the result and a residual, and
`backward(*fixed operands, residual, *cotangents)` gives a cotangent for each of the leaves. A
rule for forward mode may follow them.
"""
FROZEN = Primitive("frozen", _custom, effect=~Effect.NONE)
"""`frozen[custom](function, *operands)`: a call whose result counts as a constant."""
CUSTOM = frozenset({CUSTOM_JVP, CUSTOM_VJP, FROZEN})

VARIES = Primitive("varies", lambda node: BOOL, effect=Effect.READ)
"""`varies(value)` becomes true in a derivative to which the value is active, and else false.

With a `Mark`, one such derivative makes it true everywhere, even in a call that needs none.
"""
ANCHOR = Primitive("anchor", lambda node: FLOAT, effect=Effect.READ)
"""`anchor(value)`: a zero that is active if the value is, so that a rule on it runs."""
DIRECTION = Primitive("direction", lambda node: node.args[0].type, effect=~Effect.NONE)
"""`direction(value)`: a tangent that is `NULL` where the value does not vary.

With a number as its attribute, it gives a copy of the value that is moved by so much of that.
"""
CARRIER = Primitive("carrier", CALL.typing, effect=~Effect.NONE)
"""`carrier(function, *args)`: a call under a test of `varies`, which a replay may add."""

REQUESTS = frozenset({GRADIENT, JVP, RECORD, REPLAY, CARRIER})
"""What differentiation expands, innermost first."""


@dataclass(frozen=True, repr=False)
class Unfolding:
    """A walk over every occurrence of the parts of a value, and what it raises if it cannot end."""

    cycle: Failure
    explosion: Failure
    enters_field: Callable[[Heap, str], bool] = lambda heap, name: True
    enters_tuple: Callable[[Hashable], bool] = lambda kind: True

    def __repr__(self) -> str:
        return ""


FOR_DERIVATIVES = Unfolding(
    Failure(
        ValueError,
        "cannot differentiate: an argument contains itself, through a cycle of references that "
        "holds values to differentiate or to write",
    ),
    Failure(
        ValueError,
        "cannot differentiate: an argument shares its parts in so many ways that a derivative for "
        "each occurrence would be exponentially larger; keep the floats in one array, and index it",
    ),
)

REQUIRE_TREE = Primitive("require_tree", lambda node: NONE, effect=Effect.READ | Effect.RAISE)
"""`require_tree[unfolding](value)` raises if that `Unfolding` would take for ever."""

NEW_TAPE = Primitive("tape.new", lambda node: TAPE, lambda node: [], Effect.ALLOCATE)
PUSH = Primitive(
    "tape.push",
    _on_tape,
    lambda node, tape, *values: tape.append(values),
    Effect.WRITE,
    roles=Roles(Role.WRITTEN, Role.KEPT, ...),
)
"""`tape.push[channel](tape, *values)`."""
TAKE = Primitive(
    "tape.pop",
    _on_tape,
    lambda node, tape: tape.pop(),
    Effect.READ | Effect.WRITE,
    roles=Roles(Role.READ | Role.WRITTEN),
)
"""`tape.pop[channel](tape)` has as its results the values of the latest push not yet popped."""

NEW_CLAIMS = Primitive("claims.new", lambda node: CLAIMS, lambda node: [], Effect.ALLOCATE)
"""An empty set of memory ranges, with which a gradient finds shared parts of its arguments."""
CLAIM = Primitive(
    "claims.add", _claim, _run_claim, Effect.WRITE, roles=Roles(Role.WRITTEN, Role.LAYOUT)
)
"""`claims.add[written](claims, value)` notes the memory of an array or object, unless `NULL`."""
EXCLUSIVE = Primitive(
    "claims.exclusive", lambda node: BOOL, _run_exclusive, Effect.READ, roles=Roles(Role.READ)
)
"""Whether no written range meets another range."""

NO_DERIVATIVE = Primitive("no_derivative", lambda node: node.args[0].type, lambda node, x: x)
"""`no_derivative[what](float)`: the same float. Differentiation refuses an active one."""
