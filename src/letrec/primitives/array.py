"""Arrays: elements, views and matrix products. Indices and extents are already checked.

A view of a `NULL` array is `NULL`, so the operations that made a view also make its shadow.
"""

from collections.abc import Callable, Sequence
from enum import Enum, Flag, auto
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import NULL, Apply, Node
from letrec.ir.primitive import ACCUMULATED, Effect, Primitive, Role, Roles, require, required
from letrec.ir.types import BOOL, INT, NONE, Array, Type, same_representation


def _array(node: Apply) -> Array:
    return required(node.args[0].type, Array, node, "an array")


def _real_array(node: Apply) -> Array:
    require(not _array(node).is_complex, node, "a real array")
    return _array(node)


def require_ints(node: Apply, values: Sequence[Node], count: int) -> None:
    ints = all(same_representation(value.type, INT) for value in values)
    require(ints and len(values) == count, node, f"{count} 64-bit integers")


def _on_axis(ints: int, result: Callable[[Array], Type], spare: int = 0) -> Callable[[Apply], Type]:
    def typing(node: Apply) -> Type:
        array = _array(node)
        require(0 <= node.attr < array.rank + spare, node, f"axis {node.attr}")
        require_ints(node, node.args[1:], ints)
        return result(array)

    return typing


def _zeros(node: Apply) -> Type:
    require_ints(node, node.args, required(node.type, Array, node, "an array type").rank)
    return node.type


def _load(node: Apply) -> Type:
    require_ints(node, node.args[1:], _array(node).rank)
    return _real_array(node).element


def _store(node: Apply) -> Type:
    require_ints(node, node.args[1:-1], _real_array(node).rank)
    require(same_representation(node.args[-1].type, _array(node).element), node, "an element")
    return NONE


def _transpose(node: Apply) -> Type:
    require(sorted(node.attr) == list(range(_array(node).rank)), node, "a permutation")
    return _array(node)


def _reshape(node: Apply) -> Type:
    require_ints(node, node.args[1:], len(node.args) - 1)
    return Array(_array(node).dtype, len(node.args) - 1)


def _restride(node: Apply) -> Type:
    array = _array(node)
    require(all(0 <= axis < array.rank for axes in node.attr for axis in axes), node, "its axes")
    require_ints(node, node.args[1:], len(node.attr))
    return Array(array.dtype, len(node.attr))


def _arrange(node: Apply) -> Type:
    require_ints(node, node.args[1:], _array(node).rank)
    return _array(node)


def _part(node: Apply) -> Type:
    array = _array(node)
    require(array.is_complex and node.attr in ("real", "imag"), node, "a part of a complex array")
    return Array(np.finfo(array.dtype).dtype, array.rank)


def _test(node: Apply) -> Type:
    _array(node)
    return BOOL


def _matrices(node: Apply) -> Type:
    array = _real_array(node)
    alike = all(arg.type is array for arg in node.args)
    require(alike and array.rank == 2 and array.is_float, node, "float matrices of one dtype")
    return array if node.op is MATMUL else NONE


def _rows(node: Apply) -> Type:
    table = _real_array(node)
    has_indices = node.args[1].type is Array(np.int64, 1)
    require(table.rank == 2 and has_indices, node, "a matrix and a vector of 64-bit integers")
    if node.op is GATHER:
        require_ints(node, node.args[2:], 1)
        return table
    require(node.args[2].type is table, node, "rows of the table's type")
    return NONE


VIEWS: set[Primitive] = set()
"""The primitives that give a view of their first operand."""


def _view(
    name: str,
    typing: Callable[[Apply], Type],
    meaning: Callable[..., Any],
    extent: Callable[[list[Node], Any, int], Node | int],
    *roles: Role | EllipsisType,
) -> Primitive:
    """`extent(integers, attr, axis)` gives one of the integers, or an axis of the operand."""

    def run(node: Apply, array: Any, *ints: Any) -> Any:
        return NULL if array is NULL else meaning(node.attr, array, *map(int, ints))

    def origin(node: Apply, view: Node, axis: int) -> Node | tuple[Node, int]:
        found = extent(node.args[1:], node.attr, axis)
        return found if isinstance(found, Node) else (node.args[0], found)

    VIEWS.add(op := Primitive(name, typing, run, roles=Roles(Role.VIEWED, *roles), extent=origin))
    return op


def _given(extents: list[Node], attr: Any, axis: int) -> Node:
    return extents[axis]


def _unchanged(ints: list[Node], attr: Any, axis: int) -> int:
    return axis


def _layout_test(name: str, meaning: Callable[..., Any], *roles: Role | EllipsisType) -> Primitive:
    return Primitive(name, _test, meaning, roles=Roles(Role.LAYOUT, *roles))


def _run_slice(axis: int, array: Any, start: int, count: int, step: int) -> Any:
    before = (slice(None),) * axis
    return array[(*before, slice(start, None, step))][(*before, slice(count))]


def _run_restride(sources: tuple[tuple[int, ...], ...], array: Any, *extents: int) -> Any:
    steps = [0 if n == 1 else stride for n, stride in zip(array.shape, array.strides, strict=True)]
    return as_strided(array, extents, [sum(steps[axis] for axis in axes) for axes in sources])


def _run_arrange(_: None, array: Any, *places: int) -> Any:
    return array.reshape([array.shape[axis] for axis in np.argsort(places)]).transpose(places)


def _run_stride(node: Apply, array: Any) -> np.int64:
    is_absent = array is NULL or array.shape[node.attr] == 1
    return np.int64(0 if is_absent else array.strides[node.attr])


def _run_read_only(_: None, array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def _may_repeat_places(array: Any) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def add_in_place(target: Any, values: Any) -> None:
    """`target += values`, but a place that the target shows several times gets every share."""
    if target.flags.forc or not _may_repeat_places(target):
        target += values
        return
    _, shortest = min((extent, axis) for axis, extent in enumerate(target.shape) if extent > 1)
    target, values = np.moveaxis(target, shortest, 0), np.moveaxis(values, shortest, 0)
    for index in range(len(target)):
        add_in_place(target[index, ...], values[index])


def _run_can_reshape(node: Apply, array: Any, *extents: Any) -> np.bool_:
    try:
        np.reshape(array, extents, copy=False)
    except ValueError:
        return np.False_
    return np.True_


def _run_same_view(node: Apply, a: Any, b: Any) -> np.bool_:
    if a is NULL or b is NULL:
        return np.bool_(a is b)
    return np.bool_((a.ctypes.data, a.shape, a.strides) == (b.ctypes.data, b.shape, b.strides))


def _run_clashes(node: Apply, target: Any, source: Any) -> np.bool_:
    if target is NULL or source is NULL or not np.may_share_memory(target, source):
        return np.False_
    is_same = target.dtype == source.dtype and _run_same_view(node, target, source)
    return np.bool_(not is_same or _may_repeat_places(target))


def _run_matmul_add(node: Apply, target: Any, a: Any, b: Any) -> None:
    if target is NULL:
        return
    product = a @ b
    if node.attr == OVERWRITES:
        target[...] = product
        return
    for i, j in np.argwhere(np.isnan(product)) if node.attr else ():
        factors = a[i], b[:, j]
        counted = np.all([factors[guard] != 0 for guard in node.attr], axis=0)
        product[i, j] = factors[0][counted] @ factors[1][counted]
    add_in_place(target, product)


def _run_gather(node: Apply, table: Any, indices: Any, width: Any) -> Any:
    assert isinstance(node.type, Array)
    return np.zeros((len(indices), width), node.type.dtype) if table is NULL else table[indices]


def _run_scatter(node: Apply, table: Any, indices: Any, rows: Any) -> None:
    if table is NULL or rows is NULL:
        return
    for index, row in zip(indices, rows, strict=True):
        if Rows.FIRST in node.attr:
            table[index] = row
        else:
            add_in_place(table[index], row)


ZEROS = Primitive(
    "array.zeros",
    _zeros,
    lambda node, *shape: np.zeros(shape, node.type.dtype),
    Effect.ALLOCATE,
    roles=Roles(Role.EXTENT, ...),
    extent=lambda node, value, axis: node.args[axis],
)
"""`array.zeros(*extents)`, in C order."""
UNSET = "unset"
"""As the attribute of `array.zeros`: every element is stored before any is read."""
EXTENT = Primitive(
    "array.extent",
    _on_axis(0, lambda array: INT),
    lambda node, array: np.int64(0 if array is NULL else array.shape[node.attr]),
    roles=Roles(Role.VALUE),
)
"""`array.extent[axis](array)`."""
LOAD = Primitive(
    "array.load",
    _load,
    lambda node, array, *index: array[index],
    Effect.READ,
    roles=Roles(Role.READ, Role.INDEX, ...),
)
"""`array.load(array, *indices)`."""
STORE = Primitive(
    "array.store",
    _store,
    lambda node, array, *rest: array.__setitem__(rest[:-1], rest[-1]),
    Effect.WRITE,
    roles=Roles(Role.WRITTEN, Role.INDEX, ..., Role.VALUE),
)
"""`array.store(array, *indices, value)`."""

INDEX = _view(
    "array.index",
    _on_axis(1, lambda array: Array(array.dtype, array.rank - 1)),
    lambda axis, array, index: array[(*(slice(None),) * axis, index, ...)],
    lambda _, dropped, axis: axis + (axis >= dropped),
    Role.INDEX,
)
"""`array.index[axis](array, index)`: the view without that axis."""
SLICE = _view(
    "array.slice",
    _on_axis(3, lambda array: array),
    _run_slice,
    lambda ints, sliced, axis: ints[1] if axis == sliced else axis,
    Role.INDEX,
    Role.EXTENT,
    Role.INDEX,
)
"""`array.slice[axis](array, start, count, step)`. With a count of zero, the start is zero."""
EXPAND = _view(
    "array.expand",
    _on_axis(0, lambda array: Array(array.dtype, array.rank + 1), spare=1),
    lambda axis, array: np.expand_dims(array, axis),
    lambda _, new, axis: constant(1) if axis == new else axis - (axis > new),
)
"""`array.expand[axis](array)`: a new axis of extent one."""
TRANSPOSE = _view(
    "array.transpose",
    _transpose,
    lambda axes, array: array.transpose(axes),
    lambda _, axes, axis: axes[axis],
)
"""`array.transpose[permutation](array)`."""
RESHAPE = _view(
    "array.reshape",
    _reshape,
    lambda _, array, *shape: np.reshape(array, shape, copy=False),
    _given,
    Role.EXTENT,
    ...,
)
"""`array.reshape(array, *extents)`, where `array.can_reshape` holds."""
RESTRIDE = _view("array.restride", _restride, _run_restride, _given, Role.EXTENT, ...)
"""`array.restride[sources](array, *extents)`: broadcasts, diagonals and windows.

A step along axis `i` is a step along each axis in `sources[i]`, except those of extent one. The
view may show a place several times, and then may be added to but not stored into.
"""
ARRANGE = _view("array.arrange", _arrange, _run_arrange, _unchanged, Role.INDEX, ...)
"""`array.arrange(array, *places)`: the memory and extents of an array in C order, in another order.

Each axis has a place in it, and that at place 0 is the outermost.
"""
PART = _view("array.part", _part, lambda name, array: getattr(array, name), _unchanged)
"""`array.part["real" or "imag"](array)`."""
READ_ONLY = _view("array.read_only", _array, _run_read_only, _unchanged)
"""The same elements, in a view for which `array.writable` does not hold."""
ANEW = _view("array.anew", _array, lambda _, array: array.view(), _unchanged)
"""`array.anew[site](array)`: the same elements, as another object for `address["object"]`."""


def indices_of(access: Apply) -> list[Node]:
    return access.operands(Role.INDEX)


def written_arrays(node: Apply) -> list[Node]:
    written = node.operands(Role.WRITTEN)
    return written and [arg for arg in written if isinstance(arg.type, Array)]


_ACCESSED = Role.READ | Role.WRITTEN


def works_on_elements(node: Apply) -> bool:
    """Whether a node reads or writes the elements of arrays, or makes new ones."""
    if node.op.extent:
        return node.op not in VIEWS
    return any(isinstance(arg.type, Array) for arg in node.operands(_ACCESSED))


def real_views(builder: Builder, array: Node) -> list[Node]:
    """What a kernel can take of an array: its two parts if it is complex, and otherwise itself."""
    if isinstance(array.type, Array) and array.type.is_complex:
        return [builder.emit(PART, array, attr=name) for name in ("real", "imag")]
    return [array]


CAN_RESHAPE = _layout_test("array.can_reshape", _run_can_reshape, Role.EXTENT, ...)
"""`array.can_reshape(array, *extents)`: whether NumPy would give a view. The sizes are equal."""
CONTIGUOUS = _layout_test(
    "array.contiguous", lambda node, a: np.bool_(a is NULL or a.flags.c_contiguous)
)
SPARES_A_COPY = "spares a copy"
"""As the attribute of those two: the answer only chooses between the array and a copy of it."""
STRIDE = Primitive(
    "array.stride", _on_axis(0, lambda array: INT), _run_stride, roles=Roles(Role.LAYOUT)
)
"""`array.stride[axis](array)`, in bytes. It is zero at extent one."""
WRITABLE = _layout_test("array.writable", lambda node, a: np.bool_(a.flags.writeable))
OVERLAPS = _layout_test(
    "array.overlaps", lambda node, a, b: np.bool_(np.may_share_memory(a, b)), ...
)
"""Whether the address ranges of two arrays meet."""
UNLESS_SAME = "unless same"
"""As the attribute of `array.overlaps`: of an array and itself, either answer will do."""

CLASHES = _layout_test("array.clashes", _run_clashes, ...)
"""`array.clashes(target, source)`: false only if a kernel may store into one as it reads the other.

It may if they are apart, or are one view that shows no place twice.
"""
SAME_VIEW = _layout_test("array.same", _run_same_view, ...)
"""Whether two arrays are one view of one memory. Under a derivative, so must their shadows be."""

GATHER = Primitive(
    "array.gather",
    _rows,
    _run_gather,
    Effect.READ | Effect.ALLOCATE,
    roles=Roles(Role.READ, Role.READ | Role.INDEX, Role.EXTENT),
    extent=lambda node, value, axis: node.args[2] if axis else (node.args[1], 0),
)
"""`array.gather[Rows](table, indices, width)`: `table[indices]`, or zeros for a `NULL` table."""
SCATTER = Primitive(
    "array.scatter",
    _rows,
    _run_scatter,
    Effect.READ | Effect.WRITE,
    roles=Roles(Role.READ | Role.WRITTEN, Role.READ | Role.INDEX, Role.READ),
)
"""`array.scatter[Rows](table, indices, rows)` adds each row to that of the table at its index.

The rows do not overlap the table. Nothing happens if either is `NULL`.
"""


class Like(Enum):
    """NumPy's ways to take the order of a result from other arrays."""

    OPERANDS = auto()
    """Of a ufunc or a reduction. An array has no say on an axis along which it is broadcast."""
    ORIGINALS = auto()
    """Of a copy or a concatenation."""
    FORTRAN = auto()
    """The order "A": Fortran's if the model is contiguous in that order alone, and else C's."""

    def __repr__(self) -> str:
        return self.name.lower()


IN_ORDER = Primitive(
    "array.in_order",
    _array,
    effect=Effect.READ | Effect.ALLOCATE,
    roles=Roles(Role.READ, Role.VALUE, ...),
    extent=lambda node, value, axis: (node.args[0], axis),
)
"""`array.in_order[Like](array, *models)`: a new array, in the memory order that the models give it.

A model is an array, or a list or tuple that holds arrays. With none, this is C order. The first
operand has no later use. The first pass replaces these nodes.
"""


class Rows(Flag):
    """What the attribute of a gather or a scatter promises of the table's rows that it names."""

    FIRST = auto()
    """Nothing has used them yet, so a scatter may store."""
    SETTLED = auto()
    """They are never written afterwards."""

    def __repr__(self) -> str:
        return (self.name or "any").lower()


MATMUL = Primitive(
    "matmul",
    _matrices,
    lambda node, a, b: a @ b,
    Effect.READ | Effect.ALLOCATE,
    roles=Roles(Role.READ, ...),
    extent=lambda node, value, axis: (node.args[axis], axis),
)
"""The product of two matrices of any strides. A vector enters as a view with an axis of one."""
MATMUL_ADD = Primitive(
    "matmul.add",
    _matrices,
    _run_matmul_add,
    Effect.READ | Effect.WRITE,
    roles=Roles(ACCUMULATED, Role.READ, ...),
)
"""`matmul.add[guards](target, a, b)` does `target += a @ b`, and nothing if the target is `NULL`.

The guards, if any, name the factors (0 or 1) whose zeros give zero even against infinity or NaN.
"""
OVERWRITES = "overwrites"
"""As the attribute of `matmul.add`, once no derivative is left to take: `target[...] = a @ b`.

The target is contiguous, and overlaps neither factor.
"""
